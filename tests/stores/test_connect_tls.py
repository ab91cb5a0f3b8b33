"""TLS and logins, on real servers. Their certificate is good for `localhost`, not for 127.0.0.1."""

import ssl

import pytest

from segment_service.errors import ConfigError, StoreSetupError, UnavailableError
from segment_service.stores.mysql.login import MysqlLogin
from segment_service.stores.opening import open_store
from segment_service.stores.urls import parse_url
from tests.support.certificates import Certificates
from tests.support.mariadb import MySQL
from tests.support.ports import free_port
from tests.support.postgres import Postgres
from tests.support.proxy import FaultProxy
from tests.support.redis_server import Redis
from tests.support.sql import sql
from tests.support.urls import database_of, with_login, with_port

JAVAS_DEFAULT = "sslfactory=org.postgresql.ssl.DefaultJavaSSLFactory"
NON_VALIDATING = "sslfactory=org.postgresql.ssl.NonValidatingFactory"


@pytest.fixture(scope="module")
def ours():
    return Certificates()


@pytest.fixture(scope="module")
def other():
    return Certificates()


@pytest.fixture(scope="module")
def postgres(ours):
    with Postgres(ssl="on", ssl_cert_file=ours.certificate, ssl_key_file=ours.key) as server:
        yield server.database()


@pytest.fixture(scope="module")
def mysql():
    """With the certificates that it makes for itself."""
    with MySQL() as server:
        yield server


@pytest.fixture(scope="module")
def mysql_without_tls():
    with MySQL(ssl="OFF") as server:
        yield server


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))


async def outcome(store, query=None):
    try:
        await store.check_schema(or_older=True)
    except UnavailableError as error:
        return "untrusted" if "CERTIFICATE_VERIFY_FAILED" in str(error) else str(error)
    if not query:
        return "tls"
    row = (await store.run(lambda connection: connection.exec_driver_sql(query))).one()
    return "tls" if row[-1] else "plain"


@pytest.mark.parametrize(
    ("host", "options", "system_trusts_it", "expected"),
    [
        ("localhost", "ssl=true", False, "untrusted"),
        ("localhost", "ssl=true", True, "tls"),
        ("127.0.0.1", "ssl=true", True, "untrusted"),
        ("localhost", "ssl=true&sslrootcert={ours}", False, "tls"),
        ("127.0.0.1", "ssl=true&sslrootcert={ours}", False, "untrusted"),
        ("localhost", "ssl=true&sslmode=verify-full", False, "untrusted"),
        ("localhost", "ssl=true&sslmode=verify-full&sslrootcert={other}", True, "untrusted"),
        ("127.0.0.1", "ssl=true&sslmode=verify-ca&sslrootcert={ours}", False, "tls"),
        ("127.0.0.1", "ssl=false&sslmode=verify-full&sslrootcert={ours}", False, "untrusted"),
        ("127.0.0.1", "ssl=require&sslmode=verify-full&sslrootcert={ours}", False, "untrusted"),
        ("localhost", "sslrootcert=system", False, "untrusted"),
        ("localhost", "sslrootcert=system", True, "tls"),
        ("127.0.0.1", "sslrootcert=system&sslmode=verify-full", True, "untrusted"),
        ("localhost", "sslmode=require&sslrootcert={other}", False, "untrusted"),
        ("127.0.0.1", "ssl=true&sslmode=require", False, "tls"),
        ("127.0.0.1", f"ssl=true&{NON_VALIDATING}", False, "tls"),
        ("127.0.0.1", f"sslmode=require&{JAVAS_DEFAULT}", False, "untrusted"),
        ("127.0.0.1", f"sslmode=require&{JAVAS_DEFAULT}", True, "tls"),
        ("127.0.0.1", "ssl=true&sslmode=disable", False, "tls"),
        ("localhost", "sslmode=require&channel_binding=require", True, "tls"),
        ("127.0.0.1", "sslmode=require&channel_binding=require", True, "untrusted"),
        ("localhost", "channel_binding=require&sslrootcert={ours}", False, "tls"),
        ("localhost", "channel_binding=require&sslrootcert={other}", True, "untrusted"),
        ("127.0.0.1", "channel_binding=prefer&gssencmode=prefer", False, "tls"),
        ("127.0.0.1", "ssl=false", False, "plain"),
        ("127.0.0.1", "", False, "tls"),
    ],
)
async def test_postgresql_verifies_as_libpq_and_pgjdbc_do(
    postgres, ours, other, opened, monkeypatch, host, options, system_trusts_it, expected
):
    monkeypatch.setenv("SSL_CERT_FILE", str((ours if system_trusts_it else other).ca))
    url = f"{postgres.replace('127.0.0.1', host)}?{options.format(ours=ours.ca, other=other.ca)}"
    query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    assert await outcome(opened(url), query) == expected


@pytest.mark.parametrize(
    "option",
    ["ssl=true", "sslrootcert=system", "requiressl=1", "requiressl", "channel_binding=require"],
)
async def test_postgresql_never_falls_back_to_plain_text(postgres_url, opened, option):
    assert "rejected SSL" in await outcome(opened(f"{postgres_url}?{option}"))


@pytest.mark.parametrize("place", ["url", "variable", "service file"])
async def test_channel_binding_gives_no_password_to_an_unverified_server(
    ours, running, opened, monkeypatch, tmp_path, place
):
    server = Postgres(ssl="on", ssl_cert_file=ours.certificate, ssl_key_file=ours.key)
    (server.data / "pg_hba.conf").write_text("host all all all password")  # in clear text
    url = running(server).database().replace("127.0.0.1", "localhost") + "?sslmode=require"
    assert await outcome(opened(url)) == "tls"
    if place == "url":
        url += "&channel_binding=require"
    elif place == "variable":
        monkeypatch.setenv("PGCHANNELBINDING", "require")
    else:
        (tmp_path / ".pg_service.conf").write_text("[ids]\nchannel_binding=require\n")
        monkeypatch.setenv("PGSERVICE", "ids")
    assert await outcome(opened(url)) == "untrusted"


@pytest.mark.parametrize(
    ("option", "variable", "value"),
    [
        ("gssencmode", "PGGSSENCMODE", "require"),
        ("require_auth", "PGREQUIREAUTH", "scram-sha-256"),
        ("requirepeer", "PGREQUIREPEER", "postgres"),
        ("sslcertmode", "PGSSLCERTMODE", "require"),
        ("sslcrldir", "PGSSLCRLDIR", "/etc/crl"),
    ],
)
def test_a_demand_that_the_driver_cannot_check_is_refused(
    monkeypatch, tmp_path, option, variable, value
):
    with pytest.raises(ConfigError, match=f"{option} demands .*verify-full"):
        open_store(f"postgresql://db/ids?{option}={value}")
    (tmp_path / ".pg_service.conf").write_text(f"[ids]\n{option}={value}\n")
    with pytest.raises(ConfigError, match=f"service file's {option}"):
        open_store("postgresql://db/ids?service=ids")
    monkeypatch.setenv(variable, value)
    with pytest.raises(ConfigError, match=variable):
        open_store("postgresql://db/ids")


def test_channel_binding_is_refused_on_a_socket():
    with pytest.raises(ConfigError, match="socket"):
        open_store("postgresql:///ids?host=/run/postgresql&channel_binding=require")


async def test_postgresqls_variable_for_tls_is_kept(postgres_url, opened, monkeypatch):
    monkeypatch.setenv("PGREQUIRESSL", "1")
    assert "rejected SSL" in await outcome(opened(postgres_url))


@pytest.mark.parametrize(
    ("url", "mode"),
    [
        ("mysql://db/ids", "PREFERRED"),
        ("mysql:///ids?unix_socket=/run/mysql", "DISABLED"),
        ("jdbc:mysql://db/ids?useSSL=false", "DISABLED"),
        ("jdbc:mysql://db/ids?useSSL=true", "PREFERRED"),
        ("jdbc:mysql://db/ids?useSSL=true&requireSSL=true", "REQUIRED"),
        ("jdbc:mysql://db/ids?useSSL=true&verifyServerCertificate=true", "VERIFY_CA"),
        ("jdbc:mysql://db/ids?useSSL=false&sslMode=VERIFY_IDENTITY", "VERIFY_IDENTITY"),
        ("jdbc:mariadb://db/ids?useSsl=true", "VERIFY_IDENTITY"),
        ("jdbc:mariadb://db/ids?sslMode=trust", "REQUIRED"),
        ("mysql://db/ids?ssl-ca={ca}", "VERIFY_CA"),
        ("mysql://db/ids?ssl-ca={ca}&ssl-mode=required", "REQUIRED"),
        ("mysql+pymysql://db/ids?ssl_ca={ca}", "VERIFY_IDENTITY"),
        ("mysql+pymysql://db/ids?ssl_ca={ca}&ssl_check_hostname=false", "VERIFY_CA"),
        ("mysql://db/ids?ssl=true", "VERIFY_IDENTITY"),
        ("mysql://db/ids?ssl-mode=DISABLED&ssl_verify_identity=true", "VERIFY_IDENTITY"),
    ],
)
def test_each_drivers_tls_options_for_mysql(ours, url, mode):
    assert MysqlLogin(parse_url(url.format(ca=ours.ca)), 5).mode == mode


CIPHER = "SHOW SESSION STATUS LIKE 'Ssl_cipher'"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "tls"),
        ("useSSL=false", "plain"),
        ("ssl-mode=VERIFY_CA&ssl-ca={own}", "tls"),
        ("ssl-mode=VERIFY_CA&ssl-ca={other}", "untrusted"),
        ("ssl-mode=VERIFY_IDENTITY&ssl-ca={own}", "untrusted"),
        ("useSSL=true&verifyServerCertificate=true", "untrusted"),
    ],
)
async def test_mysql_verifies_as_its_client_does(
    mysql, other, opened, monkeypatch, options, expected
):
    usual = ssl.create_default_context

    def as_in_python_3_13(**files):
        context = usual(**files)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    url = f"{mysql.database()}?{options.format(own=mysql.data / 'ca.pem', other=other.ca)}"
    assert await outcome(opened(url), CIPHER) == expected


async def test_mysql_goes_back_to_tls_when_it_can(mysql, mysql_without_tls, running, opened):
    proxy = running(FaultProxy(mysql_without_tls.admin_url))
    store = opened(proxy.url)
    assert await outcome(store, CIPHER) == "plain"
    proxy.point_at(mysql.admin_url)
    proxy.close_connections()
    assert await outcome(store, CIPHER) == "tls"


@pytest.mark.parametrize(
    ("user", "options", "works"),
    [
        ("a", "", True),
        ("b", "useSSL=false&allowPublicKeyRetrieval=true", True),
        ("c", "ssl-mode=DISABLED&server-public-key-path={key}", True),
        ("d", "ssl-mode=DISABLED", False),
        ("e", "allowPublicKeyRetrieval=false", False),
    ],
)
async def test_a_first_login_to_mysql_without_tls(mysql_without_tls, opened, user, options, works):
    server, url = mysql_without_tls, mysql_without_tls.database()
    sql(server.admin_url, f"CREATE USER {user} IDENTIFIED BY 'first-time'")
    sql(server.admin_url, f"GRANT ALL ON {database_of(url)}.* TO {user}")
    options = options.format(key=server.data / "public_key.pem")
    store = opened(f"{with_login(url, user, 'first-time')}?{options}")
    if works:
        assert await outcome(store, CIPHER) == "plain"
    else:
        with pytest.raises(StoreSetupError, match="get-server-public-key"):
            await store.check_schema()


async def test_redis_checks_the_certificate_and_its_name(ours, other, running, opened):
    port = free_port()
    files = {"tls_cert_file": ours.certificate, "tls_key_file": ours.key}
    server = running(Redis(tls_port=port, tls_auth_clients="no", **files))
    url = with_port(server.admin_url, port).replace("redis:", "rediss:")
    for host, options, expected in [
        ("localhost", f"ssl_ca_certs={ours.ca}&ssl_min_version=772", "tls"),
        ("localhost", f"ssl_ca_certs={other.ca}", "untrusted"),
        ("127.0.0.1", f"ssl_ca_certs={ours.ca}", "untrusted"),
        ("127.0.0.1", f"ssl_ca_certs={ours.ca}&ssl_check_hostname=false", "tls"),
        ("127.0.0.1", "ssl_cert_reqs=none", "tls"),
    ]:
        store = opened(f"{url.replace('127.0.0.1', host)}?{options}")
        assert await outcome(store) == expected, (host, options)
