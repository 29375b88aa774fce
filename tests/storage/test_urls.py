import pytest

from tfrio._storage.urls import identity, is_url, public, scrub


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:pw@host/a?sig=1#part", "https://host/a"),
        ("https://token@host/a", "https://host/a"),
        ("https://me:p@ss@host/a@4", "https://host/a@4"),
        ("https://host/a?token", "https://host/a"),
        ("s3://KEY:sec/ret@bucket/a", "s3://bucket/a"),
        ("az://container/a?sv=1&sig=2", "az://container/a"),
        ("zip://a::sftp://me:pw@host/b.zip", "zip://a::sftp://host/b.zip"),
    ],
)
def test_credentials_are_dropped(url, shown):
    assert public(url) == shown


@pytest.mark.parametrize(
    "url",
    [
        "http://host:8080/train@4",
        "http://[::1]:80/train@4",
        "s3://bucket/train-????-of-*",
        "s3://bucket/12:30/train@4",
        "abfs://container@account/a",
    ],
)
def test_other_urls_are_shown_as_they_are(url):
    assert public(url) == url


def test_messages_lose_the_secrets_in_urls_and_options():
    options = {"key": "AKIAEXAMPLE", "client_kwargs": {"endpoint_url": "http://store:9000"}}
    message = "AKIAEXAMPLE failed at 'http://store:9000/b?X-Amz-Signature=ab' with password1"
    scrubbed = scrub(message, "sftp://me:password1@host/a", options)
    assert scrubbed == "*** failed at 'http://store:9000/b' with ***"


def test_identity_follows_the_object_and_not_the_credentials():
    signed = "https://host/a?X-Amz-Signature={0}&X-Amz-Date={0}"
    assert identity(signed.format(1), {}) == identity(signed.format(2), {})
    assert identity("s3://b/a", {"key": "1"}) == identity("s3://b/a", {"key": "2"})
    assert identity("https://host/get?id=1", {}) != identity("https://host/get?id=2", {})
    here, there = ({"client_kwargs": {"endpoint_url": f"http://{host}"}} for host in "ab")
    assert identity("s3://b/a", here) != identity("s3://b/a", there)


def test_what_counts_as_a_url():
    assert all(map(is_url, ["s3://b/a", "HTTPS://h/a", "simplecache::gs://b/a"]))
    assert not any(map(is_url, ["a/b://c", "file:///a", "c://a", "a::b", b"s3://b/a"]))
