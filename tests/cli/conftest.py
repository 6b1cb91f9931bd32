from tests.client.conftest import doc, shared  # noqa: F401
