import shutil

import pytest

from tests.editing.conftest import devices, two  # noqa: F401


@pytest.fixture(autouse=True)
def _programs_installed(request):
    """Skip a module's tests if a program in its NEEDS is missing."""
    for program in getattr(request.module, "NEEDS", ()):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
