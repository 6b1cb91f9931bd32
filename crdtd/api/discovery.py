"""`rpc.discover`: an OpenRPC document, generated from the methods' types."""

from typing import Any

import msgspec

from crdtd import __version__
from crdtd.api.connection import Connection
from crdtd.api.registry import METHODS, Params, method
from crdtd.space.notifications import Changed
from crdtd.space.presence import Shown

_NOTIFICATIONS = {"changed": Changed, "presence": Shown}


@method("rpc.discover")
async def discover(connection: Connection, params: Params) -> dict[str, Any]:
    """Describe every method, as an OpenRPC document."""
    types = [shape for entry in METHODS.values() for shape in (entry.params, entry.result)]
    schemas, components = msgspec.json.schema_components(
        [*types, *_NOTIFICATIONS.values()], ref_template="#/components/schemas/{name}"
    )
    remaining = iter(schemas)
    methods = []
    for name, entry in METHODS.items():
        fields = components[next(remaining)["$ref"].rpartition("/")[2]]
        parameters = [
            {"name": field, "required": field in fields["required"], "schema": schema}
            for field, schema in fields["properties"].items()
        ]
        result = {"name": "result", "schema": next(remaining)}
        described = {"name": name, "summary": entry.summary, "paramStructure": "by-name"}
        methods.append({**described, "params": parameters, "result": result})
    return {
        "openrpc": "1.3.2",
        "info": {"title": "crdtd", "version": __version__},
        "methods": methods,
        "components": {"schemas": components},
        "x-notifications": dict(zip(_NOTIFICATIONS, remaining, strict=True)),
    }
