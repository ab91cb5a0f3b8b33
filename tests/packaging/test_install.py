"""The product works when it is installed outside the checkout, as the Dockerfile does it."""

import shutil
import subprocess

import pytest

from tests.packaging.dockerfile import Image
from tests.support.product import run_cli
from tests.support.programs import find_program
from tests.support.waiting import eventually


# One test, because the install is slow and xdist would repeat it in each worker.
@pytest.mark.timeout(900)
def test_the_image_steps_and_a_git_install_migrate_and_serve(tmp_path, new_store, serve):
    git = find_program("git", package="git")
    image = Image(tmp_path)
    assert image.final["USER"] not in ("0", "root")
    assert image.final["VOLUME"] == image.env["SEGMENT_DATA_DIR"]

    refused = run_cli(*image.default_command, launcher=image.entrypoint, env=image.env, check=False)
    assert refused.returncode == 2
    assert "store" in refused.stderr
    assert "Traceback" not in refused.stderr

    env = image.env | {"SEGMENT_STORES": new_store("sqlite")}
    refused = run_cli(*image.default_command, launcher=image.entrypoint, env=env, check=False)
    assert (refused.returncode, "SEGMENT_AUTH=token" in refused.stderr) == (2, True)

    for kind in ("postgres", "mariadb", "redis"):
        server = migrate_and_serve(image, new_store(kind), serve)
    image.check_health(server.port)
    assert server.stop() == 0
    with pytest.raises(subprocess.CalledProcessError):
        image.check_health(server.port)

    image.shell(
        f"{git} init -q && {git} add . && {git} -c user.name=test -c user.email=test@localhost"
        " -c commit.gpgsign=false commit -qm test"
    )
    image.shell(f"pip install -q --force-reinstall --no-deps git+file://{image.source}", image.env)
    shutil.rmtree(image.source)
    migrate_and_serve(image, new_store("sqlite"), serve)


def migrate_and_serve(image, store, serve):
    env = image.env | {"SEGMENT_STORES": store, "SEGMENT_HOST": "127.0.0.1"}
    run_cli("migrate", launcher=image.entrypoint, env=env)
    run_cli("tag", "create", "order", "--start", 500, launcher=image.entrypoint, env=env)
    server = serve(launcher=image.entrypoint, env=env)
    assert eventually(lambda: server.get("/segment/order?count=2").ids) == [500, 501]
    return server
