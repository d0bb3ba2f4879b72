"""What is particular to Google Cloud Storage."""

import logging
from typing import Any
from urllib.parse import quote

from tfrec_cli.storage.remote.failures import code_of
from tfrec_cli.storage.remote.lease import Answer
from tfrec_cli.storage.remote.store import RemoteStore


class GcsStore(RemoteStore):
    """gs:// and gcs://"""

    library, extra = "gcsfs", "gcs"
    most_joined = 32

    def _settings(self) -> dict[str, Any]:
        # gcsfs logs a traceback for each failure that it raises.
        logging.getLogger("gcsfs").addHandler(logging.NullHandler())
        return {}

    def _write_if(self, path: str, data: bytes, version: int | str | None) -> Answer:
        bucket, key, _ = self._fs.split_path(path)
        address = self._fs.base.replace("/storage/v1/", f"/upload/storage/v1/b/{quote(bucket)}/o")
        query = {"uploadType": "media", "name": key, "ifGenerationMatch": version or 0}
        try:
            self._fs.call("POST", address, data=data, **query)
        except Exception as error:  # gcsfs has changed the class of this one
            if isinstance(error, FileExistsError) or code_of(error) == "412":
                return Answer.CONFLICT
            raise
        return Answer.WRITTEN
