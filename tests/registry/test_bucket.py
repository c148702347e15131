"""Starting on a bucket, against a client whose answers are stubbed."""

import os

import boto3
import pytest
from botocore.stub import Stubber

from oneread.errors import Unreachable
from oneread.registry.mlflow.bucket import BucketFiles


@pytest.fixture
def s3(monkeypatch):
    from mlflow.store.artifact.s3_artifact_repo import S3ArtifactRepository

    os.environ.update(AWS_ACCESS_KEY_ID="a", AWS_SECRET_ACCESS_KEY="b")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    client = boto3.Session().client("s3", "us-east-1", endpoint_url="http://127.0.0.1:9")
    monkeypatch.setattr(S3ArtifactRepository, "_get_s3_client", lambda _: client)
    with Stubber(client) as stubber:
        yield stubber


def test_a_missing_bucket_is_made(s3):
    s3.add_client_error("head_bucket", "404", http_status_code=404)
    s3.add_response("create_bucket", {}, {"Bucket": "lab"})
    BucketFiles("s3://lab/team")
    s3.assert_no_pending_responses()


def test_keys_that_are_limited_to_a_prefix_will_do(s3):
    s3.add_client_error("head_bucket", "403", http_status_code=403)
    s3.add_response("list_objects_v2", {}, {"Bucket": "lab", "Prefix": "team/", "MaxKeys": 1})
    BucketFiles("s3://lab/team")
    s3.assert_no_pending_responses()


def test_wrong_keys_are_found_at_the_start(s3):
    s3.add_client_error("head_bucket", "403", http_status_code=403)
    s3.add_client_error("list_objects_v2", "InvalidAccessKeyId", http_status_code=403)
    with pytest.raises(Unreachable, match="InvalidAccessKeyId"):
        BucketFiles("s3://lab/team")
