"""What is particular to Amazon's S3, and to the servers that imitate it."""

from typing import Any

from tfrec_cli.storage.remote.failures import code_of
from tfrec_cli.storage.remote.lease import Answer
from tfrec_cli.storage.remote.store import READS_IN_FLIGHT, RemoteStore

_CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey", "412", "409")
_NOT_SUPPORTED = ("NotImplemented", "InvalidArgument", "InvalidRequest", "501", "400")


class S3Store(RemoteStore):
    """s3://"""

    library, extra = "s3fs", "s3"
    smallest_part, most_joined = 5 << 20, 10_000

    def _settings(self) -> dict[str, Any]:
        import fsspec

        # Above 1, s3fs asks for an object's size before each read. Its pool has 10 connections.
        own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        pool = {"max_pool_connections": READS_IN_FLIGHT}
        return {"max_concurrency": 1, "config_kwargs": pool | own}

    def _write_if(self, path: str, data: bytes, version: int | str | None) -> Answer:
        from botocore.exceptions import ParamValidationError

        bucket, key, _ = self._fs.split_path(path)
        condition = {"IfNoneMatch": "*"} if version is None else {"IfMatch": version}
        try:
            self._fs.call_s3("put_object", Bucket=bucket, Key=key, Body=data, **condition)
        except ParamValidationError:  # the client is older than conditional writes
            return Answer.NOT_SUPPORTED
        except OSError as error:
            if code_of(error) in _CONFLICTS:
                return Answer.CONFLICT
            if code_of(error) in _NOT_SUPPORTED:
                return Answer.NOT_SUPPORTED
            raise
        return Answer.WRITTEN
