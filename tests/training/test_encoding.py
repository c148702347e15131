import pytest

from oneread.training.tabular.encoding import FOR_LOGS, FOR_TABLES, detect

ACCENTS = bytes(range(128, 256)).decode("cp1252", "ignore")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize(
    "form",
    ["{}", "a,{}\n1,2\n", "# coding: cp1251\n{},b\n", "t;v\n" + "1,5;2,25\n" * 400 + "{};1\n"],
    ids=["alone", "short", "declared otherwise", "long"],
)
def test_a_single_accent_is_never_taken_for_another(form, encoding):
    texts = [form.format(accent) for accent in ACCENTS]
    for allowed in (FOR_TABLES, FOR_LOGS):
        assert [str(detect(text.encode(encoding), allowed)) for text in texts] == texts


def test_bytes_in_none_of_the_encodings_are_not_guessed_at():
    assert detect("Ťuk".encode("cp1250"), FOR_TABLES) is None
