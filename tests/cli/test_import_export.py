import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from segment_service.admin import tagfile
from segment_service.admin.tagfile import read_csv
from segment_service.stores.base import Row

PLAIN = "biz_tag,max_id,step,description\norder,9007199254740993,50,Bestellübersicht\nuser,7,10,\n"


@pytest.fixture
def load(command, tmp_path):
    def load(text, encoding="utf-8", **options):
        (tmp_path / "tags.csv").write_bytes(text.encode(encoding))
        return command("tag", "import", tmp_path / "tags.csv", **options)

    return load


def exported(command, *columns, **options):
    rows = csv.DictReader(io.StringIO(command("tag", "export", **options).stdout))
    return [tuple(row[name] for name in columns) for row in rows if row["biz_tag"] != "demo"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAIN, "utf-8"),
        (PLAIN.replace("\n", "\r\n"), "utf-8-sig"),
        (PLAIN.replace("\n", "\r"), "utf-8"),
        (PLAIN.replace(",", "\t"), "utf-16"),
        (PLAIN, "utf-16-le"),
        ("sep=;\n" + PLAIN.replace(",", ";"), "utf-8"),
        (PLAIN.replace(",", ", "), "utf-8"),
        (PLAIN.replace("biz_tag,max_id", '"Biz Tag",MAX_ID'), "utf-8"),
        ("Our tags, in June,,\n\n" + PLAIN.replace("\n", "\n,,,\n\n"), "utf-8"),
        (PLAIN.replace("\n", ",,\n"), "utf-8"),
        (PLAIN.replace(",50,", ",50.0,"), "utf-8"),
        (PLAIN.replace(",50,", ",5.00E+01,"), "utf-8"),
        (PLAIN.replace(",50,", ",\uff15\uff10,"), "utf-8"),
        (PLAIN.replace("9007199254740993", '"9,007,199,254,740,993"'), "utf-8"),
        (PLAIN.replace("9007199254740993", "9\xa0007 199 254 740 993"), "utf-8"),
        (f"```csv\n{PLAIN}```\n", "utf-8"),
    ],
)
def test_a_file_is_read_as_people_save_it(command, load, text, encoding):
    load(text, encoding)
    assert exported(command, "biz_tag", "max_id", "step", "description") == [
        ("order", "9007199254740993", "50", "Bestellübersicht"),
        ("user", "7", "10", ""),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("b,1.9E+18,10,", "line 4: max_id is 1.9E+18: a spreadsheet has rounded it"),
        ('b,"1,000",10,', "line 4: max_id is '1,000'"),
        ("b,1,000,10,x", "line 4: a cell has no column"),
        ("b,5.000,10,", "line 4: max_id is '5.000'"),
        ("b,9007199254740992.0,10,", "line 4: max_id is '9007199254740992.0'"),
        ("b,1.57E+09,10,", "line 4: max_id is 1.57E+09: a spreadsheet has rounded it"),
        ("b,,10,", "line 4: max_id is empty"),
        ("b,12", "line 4: it has 2 cells"),
        ("b,1,0,", "line 4: step must be"),
        ("order,1,10,", "line 4: tag 'order' is listed twice"),
        ("ORDER,1,10,", "line 4: tag 'ORDER' differs only in case"),
        ("a/b,1,10,", "line 4: a tag's name"),
        ('b,1,10,"open', "line 4: unexpected end of data"),
    ],
)
def test_one_bad_line_stops_the_whole_file(command, load, line, cause):
    assert cause in load(f"{PLAIN}{line}\n", status=2).stderr
    assert exported(command, "biz_tag") == []


def test_a_file_that_cannot_be_understood_is_refused(load):
    assert "line 2: not UTF-8" in load(PLAIN, "cp1252", status=2).stderr
    assert "no header" in load("", status=2).stderr
    assert "'stpe' is unknown" in load("biz_tag,max_id,stpe\n", status=2).stderr


def test_an_import_only_raises_counters_and_keeps_stripes(command, load):
    load(PLAIN)
    assert "0 created, 1 updated, 1 unchanged" in load("biz_tag,max_id\norder,1\nuser,90\n").stdout
    assert "tag restripe" in load("biz_tag,max_id,delta\nuser,500,2\n", status=2).stderr
    assert exported(command, "max_id", "step") == [("9007199254740993", "50"), ("90", "10")]


def test_each_line_goes_to_the_master_that_it_names(command, load, new_store):
    urls = [new_store("sqlite"), new_store("redis")]
    command("migrate", stores=urls)
    load("biz_tag,max_id\norder,10\n", stores=urls)
    text = command("tag", "export", stores=urls).stdout
    load(text.replace("order,10", "user,20"), stores=urls[::-1])
    assert exported(command, "biz_tag", "max_id", "delta", "remainder", stores=urls) == [
        (tag, counter, "2", remainder)
        for tag, counter in (("order", "10"), ("user", "20"))
        for remainder in "01"
    ]
    overlapping = text.replace("order", "x").replace(",2,1,", ",4,2,")
    assert (
        "line 3: the stripes of tag 'x' overlap" in load(overlapping, stores=urls, status=2).stderr
    )
    assert "none of the masters" in load(text, status=2).stderr


def test_an_export_moves_to_another_kind_of_store(command, load, store_url):
    command("tag", "create", "007", "--description", "=1+1", "--ceiling", 2**62, "--delta", 3)
    command("tag", "disable", "007")
    command("migrate", stores=[store_url])
    load(command("tag", "export").stdout, stores=[store_url])
    columns = tagfile.COLUMNS[1:]
    assert exported(command, *columns, stores=[store_url]) == exported(command, *columns)
    assert exported(command, "biz_tag", "description") == [("'007", "'=1+1")]


class Somewhere:
    address = "sqlite:///ids.db"


@given(st.text("'=+-@1.,;\t\n\" aé", min_size=1).filter(str.strip))
def test_any_description_comes_back_and_is_never_a_formula(description):
    text = tagfile.write_csv({"a": {Somewhere(): Row("a", 1, 1, description=description)}})
    assert tagfile.read_csv(text)[0].fields["description"] == description
    cell = list(csv.reader(io.StringIO(text)))[1][-1]
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))


def tsv(*lines):
    return "".join(line.replace(" | ", "\t") + "\n" for line in lines)


def read(text):
    entries = tagfile.read_csv(text)
    return [(each.tag, each.fields["max_id"], each.fields.get("description")) for each in entries]


def test_a_dump_keeps_its_quotes_and_its_nulls_overwrite_nothing(command, load):
    load("biz_tag,max_id,description\na,1,First\nb,1,Second\n")
    dump = tsv(
        "biz_tag | max_id | step | description | update_time",
        "a | 5 | NULL | NULL | 2025-03-04 05:06:07",
        r"b | 6 | 10 | \N | \N",
        'c | 7 | 10 | "Gold" | NULL',
        'd | 9007199254740993 | 10 | "Gold" members | NULL',
        r"e | 8 | 10 | one\ttwo\\new\nline | NULL",
    )
    assert load(dump).stderr == ""
    assert exported(command, "max_id", "description") == [
        ("5", "First"),
        ("6", "Second"),
        ("7", '"Gold"'),
        ("9007199254740993", '"Gold" members'),
        ("8", "one\ttwo\\new\nline"),
    ]


@pytest.mark.parametrize(
    ("cells", "texts"),
    [
        (['"""Gold"" members"', '"a, b"'], ['"Gold" members', "a, b"]),  # from a spreadsheet
        (['"two\nlines"', "x"], ["two\nlines", "x"]),
        (['"opened', 'closed"'], ['"opened', 'closed"']),  # two rows, not one cell
        ([r"C:\new", "x"], [r"C:\new", "x"]),
    ],
)
def test_tabs_with_and_without_quoting_are_told_apart(cells, texts):
    text = tsv("biz_tag | max_id | description", f"a | 1 | {cells[0]}", f"b | 2 | {cells[1]}")
    assert read(text) == [("a", 1, texts[0]), ("b", 2, texts[1])]


def test_the_columns_of_a_fork_are_named_and_passed_over(command, load):
    result = load(tsv("biz_tag | max_id | step | update_time | random_step", "a | 5 | 10 | x | 3"))
    assert result.stderr == "note: these columns were not used: 'random_step'\n"
    assert exported(command, "biz_tag", "max_id", "step") == [("a", "5", "10")]


def test_the_counter_of_tinyid_is_issued_already(command, load, new_store):
    header = "id,biz_type,begin_id,max_id,step,delta,remainder,create_time,update_time,version\n"
    assert "one above" in load(f"{header}1,a,1,700,50,2,1,x,x,9\n").stderr
    assert exported(command, "max_id", "delta", "remainder") == [("701", "2", "1")]
    urls = [new_store("sqlite"), new_store("sqlite")]
    command("migrate", stores=urls)
    load(f"{header}1,a,1,700,50,1,0,x,x,9\n", stores=urls)
    assert exported(command, "max_id", "remainder", stores=urls) == [("701", "0"), ("701", "1")]


PSQL = """\
 biz_tag | max_id | description
---------+--------+-------------
 a       |     50 | "Gold", 发票
 b       |      7 |
(2 rows)

"""
MYSQL = """\
mysql> SELECT biz_tag, max_id, description FROM leaf_alloc;
+---------+--------+--------------+
| biz_tag | max_id | description  |
+---------+--------+--------------+
| a       |     50 | "Gold", 发票 |
| b       |      7 | NULL         |
+---------+--------+--------------+
2 rows in set (0.00 sec)
"""
UNALIGNED = 'biz_tag|max_id|description\na|50|"Gold", 发票\nb|7|\n(2 rows)\n'
MARKDOWN = (
    '| biz_tag | max_id | description |\n|---|--:|---|\n| a | 50 | "Gold", 发票 |\n| b | 7 | |'
)


@pytest.mark.parametrize("text", [PSQL, MYSQL, UNALIGNED, MARKDOWN, PSQL.replace("\n", "\r\n")])
def test_a_table_is_read_as_a_client_prints_it(text):
    assert read(text) == [("a", 50, '"Gold", 发票'), ("b", 7, None)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PSQL.replace("Gold", "a | b"), "line 3: in an aligned table"),
        (PSQL.replace("发票", "one+\n         |        | two"), "line 4: in an aligned table"),
        (PSQL.replace("(2 ", "(3 "), "line 5: the table ends with '(3 rows)', but it has 2"),
    ],
)
def test_a_printed_table_that_is_in_doubt_says_how_to_export(load, text, cause):
    error = load(text, status=2).stderr
    assert cause in error
    assert "psql --csv" in error


def test_a_code_page_is_read_once_it_is_named(command, tmp_path):
    (file := tmp_path / "tags.csv").write_bytes(
        "biz_tag,max_id,description\r\na,5,发票\r\n,,\r\n".encode("gbk")
    )
    assert "--encoding gbk" in command("tag", "import", file, status=2).stderr
    for wrong, cause in (
        ("gbq", "no text encoding"),
        ("hex", "no text encoding"),
        ("ascii", "not ASCII"),
    ):
        assert cause in command("tag", "import", file, "--encoding", wrong, status=2).stderr
    command("tag", "import", file, "--encoding", "GBK")
    assert exported(command, "description") == [("发票",)]


@pytest.mark.parametrize("description", ["NULL", r"\N", "'NULL", "null"])
def test_text_that_looks_like_a_null_comes_back(description):
    text = tagfile.write_csv({"NULL": {Somewhere(): Row("NULL", 1, 1, description=description)}})
    assert read(text) == [("NULL", 1, description)]


@pytest.mark.parametrize(
    ("saved", "counter"),
    [
        (1152921504606840000, 1152921504606850000),  # it was 2^60, which ends in 6976
        (1152921504606846976, 1152921504606846976),
        (9223372036854770000, 2**63 - 1),
        (100000000000000, 100000000000000),
    ],
)
def test_a_counter_that_a_spreadsheet_may_have_rounded_down_is_raised(saved, counter):
    notes = []
    (entry,) = read_csv(f"biz_tag,max_id\norder,{saved}\n", notes.append)
    assert (entry.fields["max_id"], len(notes)) == (counter, int(saved != counter))
