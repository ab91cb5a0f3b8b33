import resource
from unittest import mock

from segment_service.cluster import marks as marks_module
from segment_service.safety.marks import HighWaterMark, MarksFile
from segment_service.system.datadir import DataDir


def marks_of(path, *names):
    file = MarksFile(DataDir(path.parent))
    marks = file.for_store()
    marks.identify(*names)
    return file, marks


async def test_the_higher_of_the_marks_under_uuid_and_address_is_taken(tmp_path):
    path = tmp_path / "marks.jsonl"
    for names, counter, widest in ((("u1", "a1"), 500, 10), (("u2", "a2"), 300, 70)):
        file, marks = marks_of(path, *names)
        marks.see("order", counter, widest)
        await file.save()
    assert marks_of(path, "u1", "moved")[1]["order"] == HighWaterMark(500, 10)
    assert marks_of(path, "u2", "a1")[1]["order"] == HighWaterMark(500, 70)
    assert marks_of(path, "u3", "a3")[1]["order"] == HighWaterMark(0, 0)


async def test_compacting_keeps_what_other_processes_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(marks_module, "_LEAST_BYTES_TO_COMPACT", 500)
    path = tmp_path / "marks.jsonl"
    (one_file, one), (other_file, other) = marks_of(path, "u"), marks_of(path, "u")
    other.see("user", 2**63 - 1, 1)
    await other_file.save()
    for counter in range(1, 51):
        one.see("order", counter, 1)
        await one_file.save()
    _, marks = marks_of(path, "u")
    assert (marks["order"].counter, marks["user"].counter) == (50, 2**63 - 1)
    assert path.stat().st_size <= 500


async def test_a_torn_line_costs_only_itself(tmp_path, caplog):
    path = tmp_path / "marks.jsonl"
    path.write_bytes(b'[]\n\xff\n{"stores": ["u"], "marks": {"a": ["9", 1]}}\n{"stores": ["u"], "m')
    file, marks = marks_of(path, "u")
    marks.see("order", 7, 1)
    await file.save()
    assert list(marks_of(path, "u")[1].by_tag) == ["order"]
    assert "damaged" in caplog.text


async def test_marks_are_saved_once_the_file_is_writable_again(tmp_path):
    path = tmp_path / "marks.jsonl"
    path.mkdir()
    file, marks = marks_of(path, "u")
    marks.see("order", 7, 1)
    await file.save()
    assert "cannot write" in file.last_error
    path.rmdir()
    await file.save()
    assert marks_of(path, "u")[1]["order"].counter == 7


async def test_a_short_write_is_an_error_and_the_marks_are_saved_later(tmp_path):
    path = tmp_path / "marks.jsonl"
    file, marks = marks_of(path, "u")
    marks.see("order", 500, 10)
    await file.save()
    marks.see("order", 900, 10)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 20, limits[1]))
    try:
        with mock.patch.object(marks_module, "log"):  # the limit holds for captured output too
            await file.save()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot write" in file.last_error
    assert marks_of(path, "u")[1]["order"].counter == 500
    await file.save()
    assert marks_of(path, "u")[1]["order"].counter == 900


async def test_a_failed_read_during_compaction_keeps_the_file(tmp_path, monkeypatch):
    path = tmp_path / "marks.jsonl"
    file, marks = marks_of(path, "u")
    marks.see("order", 500, 10)
    with monkeypatch.context() as patch:
        patch.setattr(marks_module, "_LEAST_BYTES_TO_COMPACT", 0)
        patch.setattr(DataDir, "read", mock.Mock(side_effect=OSError(5, "Input/output error")))
        await file.save()
    assert "Input/output error" in file.last_error
    assert marks_of(path, "u")[1]["order"].counter == 500
