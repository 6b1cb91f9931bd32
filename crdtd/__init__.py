"""crdtd keeps JSON documents in step between machines. Apps import `crdtd.client`."""

__version__ = "0.1.0"
