import resource
from unittest import mock

from segment_service.safety import marks as marks_module
from segment_service.safety.marks import Contact, MarksFile, SeriesMark, TagMark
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
        marks.see_tag("order", counter, widest)
        await file.save()
    assert marks_of(path, "u1", "moved")[1].tag("order") == TagMark(500, 10)
    assert marks_of(path, "u2", "a1")[1].tag("order") == TagMark(500, 70)
    assert marks_of(path, "u3", "a3")[1].tag("order") == TagMark(0, 0)


async def test_compacting_keeps_what_other_processes_saved(tmp_path, monkeypatch):
    monkeypatch.setattr(marks_module, "_LEAST_BYTES_TO_COMPACT", 500)
    path = tmp_path / "marks.jsonl"
    (one_file, one), (other_file, other) = marks_of(path, "u"), marks_of(path, "u")
    other.see_tag("user", 2**63 - 1, 1)
    await other_file.save()
    for counter in range(1, 51):
        one.see_tag("order", counter, 1)
        await one_file.save()
    _, marks = marks_of(path, "u")
    assert (marks.tag("order").counter, marks.tag("user").counter) == (50, 2**63 - 1)
    assert path.stat().st_size <= 500


async def test_a_torn_line_costs_only_itself(tmp_path, caplog):
    path = tmp_path / "marks.jsonl"
    path.write_bytes(b'[]\n\xff\n{"stores": ["u"], "marks": {"a": ["9", 1]}}\n{"stores": ["u"], "m')
    file, marks = marks_of(path, "u")
    marks.see_tag("order", 7, 1)
    await file.save()
    assert list(marks_of(path, "u")[1].all.tags) == ["order"]
    assert "damaged" in caplog.text


async def test_marks_are_saved_once_the_file_is_writable_again(tmp_path):
    path = tmp_path / "marks.jsonl"
    path.mkdir()
    file, marks = marks_of(path, "u")
    marks.see_tag("order", 7, 1)
    await file.save()
    assert "cannot write" in file.last_error
    path.rmdir()
    await file.save()
    assert marks_of(path, "u")[1].tag("order").counter == 7


async def test_a_short_write_is_an_error_and_the_marks_are_saved_later(tmp_path):
    path = tmp_path / "marks.jsonl"
    file, marks = marks_of(path, "u")
    marks.see_tag("order", 500, 10)
    await file.save()
    marks.see_tag("order", 900, 10)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 20, limits[1]))
    try:
        with mock.patch.object(marks_module, "log"):  # the limit holds for captured output too
            await file.save()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot write" in file.last_error
    assert marks_of(path, "u")[1].tag("order").counter == 500
    await file.save()
    assert marks_of(path, "u")[1].tag("order").counter == 900


async def test_a_failed_read_during_compaction_keeps_the_file(tmp_path, monkeypatch):
    path = tmp_path / "marks.jsonl"
    file, marks = marks_of(path, "u")
    marks.see_tag("order", 500, 10)
    with monkeypatch.context() as patch:
        patch.setattr(marks_module, "_LEAST_BYTES_TO_COMPACT", 0)
        patch.setattr(DataDir, "read", mock.Mock(side_effect=OSError(5, "Input/output error")))
        await file.save()
    assert "Input/output error" in file.last_error
    assert marks_of(path, "u")[1].tag("order").counter == 500


async def test_contacts_series_and_clean_stops_outlive_the_process_and_compacting(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(marks_module, "_LEAST_BYTES_TO_COMPACT", 0)
    path = tmp_path / "marks.jsonl"
    for contact, total, process in ((Contact(5, 9, 1, 0), 70, "p"), (Contact(6, 8, 2, 8), 30, "q")):
        file, marks = marks_of(path, "u")
        marks.see_contact(contact)
        marks.see_series("invoice", total, 3, 4)
        marks.see_stop(process, 1)
        await file.save()
    memory = marks_of(path, "u")[1].all
    assert (memory.contact, memory.stopped.keys()) == ((6, 9, 2, 8), {"p", "q"})
    assert memory.series == {"invoice": SeriesMark(70, 3, 4)}


def test_format_2s_heartbeats_and_totals_are_read(tmp_path):
    (path := tmp_path / "marks.jsonl").write_text(
        '{"stores": ["heartbeats/u"], "marks": {"written": [77, 0]}}\n'
        '{"stores": ["series/s/u", "series/s/redis://db/0"], "marks": {"series/s": [12, 99]}}\n'
    )
    assert marks_of(path, "heartbeats/u")[1].all.contact == Contact(0, 77, 77, 0)
    for name in ("home/u", "home/redis://db/0"):
        assert marks_of(path, name)[1].series("s")[:2] == (12, 99)
