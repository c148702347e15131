"""Patterns of what a release must not hold. No repeat may make a search of a long line slow."""

import re
from collections.abc import Iterator
from typing import Any

from oneread.platform.values import flatten
from oneread.platform.words import some

PRIVATE = {
    "an internal path": rb"(?<![\w./~-])(/(home|Users|root|"
    rb"mnt|scratch|srv|work|nfs|lustre|gpfs|data)/[\w.]|[A-Za-z]:\\{1,2}Users\\)",
    "an internal host": rb"\b(10\.\d{1,3}|192\.168|172\.(1[6-9]|2\d|3[01]))\.\d{1,3}\.\d{1,3}"
    rb"(?=[:/\"'])|[/@][\w.-]+\.(internal|corp|lan|local)\b",
    "a token": rb"AKIA[0-9A-Z]{16}|gh[pousr]_[A-Za-z0-9]{30}|hf_[A-Za-z0-9]{30}"
    rb"|\bsk-[\w-]{20}|xox[abp]-[\w-]{10}|PRIVATE KEY-----"
    rb"|(?i:(password|secret|token|api_?key)[\"']?\s*[:=]\s*[\"'][^\"'\s]{8,}[\"'])",
    "a private URI": rb"\b(s3|gs|abfss|wasbs|hdfs|ssh|postgresql|mysql|file)://[\w/]|://[^\s/:@]+:[^\s/@]+@",
}
AUTHORSHIP = {
    "an email address": rb"[\w.+-]{2}@[A-Za-z][\w-]+\.(com|org|net|edu|gov|ac\.\w\w|[a-z]{2})\b",
    "an author line": rb"(?im)__author__|@author\b|^[^\w\n]*(authors?|maintainer|affiliation)\s*:"
    rb"|\bcopyright\s+(\(c\)|\xc2\xa9|\d{4})"
    rb"|\b(written|created|developed|authored) by (?-i:[A-Z][\w.]+ [A-Z])",
}


def looks_private(text: str) -> bool:
    return any(re.search(pattern, text.encode()) for pattern in PRIVATE.values())


def texts(value: Any) -> Iterator[str]:
    """Every string in a config value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts(item)


def config_warnings(configs: list[dict[str, Any]], home: str) -> list[str]:
    """`home` is the study's folder."""
    settings = dict.fromkeys(
        (key, text)
        for config in configs
        for key, value in flatten(config).items()
        for text in texts(value)
    )
    keys = [key for key, text in settings if home in text or looks_private(f'"{key}": "{text}"')]
    if not keys:
        return []
    return [
        f"The value of {some(f'`{key}`' for key in dict.fromkeys(keys))} looks like a private "
        "path, host or token, and configs go on the record for good. Leave it out, or a release "
        f"will need `--redact {keys[0]}`."
    ]
