import os
import uuid
from urllib.parse import quote

import pytest
from lake import Lake


@pytest.fixture
def place(tmp_path):
    """Where the table goes, as deltalake and LogPlayer name it. The name is one that needs escapes."""
    name = "my lake+é=&"
    if bucket := os.environ.get("LAKE_BUCKET"):
        prefix = uuid.uuid4().hex
        endpoint = os.environ["AWS_ENDPOINT_URL"]
        return f"s3://{bucket}/{prefix}/{name}", f"delta+s3://{bucket}/{prefix}/{quote(name)}?endpoint={endpoint}"
    return str(tmp_path / name), f"delta://{tmp_path / name}"


@pytest.fixture
def start(tmp_path, place):
    lakes = []

    def start(**options):
        lakes.append(Lake(tmp_path / f"daemon-{len(lakes)}", *place, **options))
        return lakes[-1]

    yield start
    for lake in lakes:
        lake.client.close()
        lake.kill()


@pytest.fixture
def lake(start):
    return start()
