"""Object stores and web servers, through fsspec."""

from tfrec_cli.storage.remote.gcs import GcsStore
from tfrec_cli.storage.remote.s3 import S3Store
from tfrec_cli.storage.remote.store import RemoteStore
from tfrec_cli.storage.remote.web import WebStore

_STORES = {"s3": S3Store, "gs": GcsStore, "gcs": GcsStore, "http": WebStore, "https": WebStore}


def connect(scheme: str) -> RemoteStore:
    return _STORES.get(scheme, RemoteStore)(scheme)
