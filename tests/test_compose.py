"""docker-compose.yml, as Compose reads it, and its commands run without containers."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from pgmstore import Marginals, Store, run
from tests.models import student
from tests.services import Redis, free_port, program, wait_until
from tests.workers import COMMAND, ROOT, Worker

PASSWORDS = {"POSTGRES_PASSWORD": "first", "REDIS_PASSWORD": "second"}


def compose_config(variables):
    """Variables in the environment win over a developer's .env file."""
    for compose in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(compose[0]) and not subprocess.run([*compose, "version"], capture_output=True).returncode:
            env = {"PATH": os.environ["PATH"], "HOME": str(Path.home()), **variables}
            command = [*compose, "config"]
            return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    return stop("Docker Compose is missing: run tests/install-services.sh.")


@pytest.fixture(scope="module")
def services():
    config = compose_config(PASSWORDS)
    assert config.returncode == 0, config.stderr
    return yaml.safe_load(config.stdout)["services"]


@pytest.mark.parametrize("missing", PASSWORDS)
def test_there_is_no_default_password(missing):
    config = compose_config(PASSWORDS | {missing: ""})
    assert config.returncode != 0
    assert "choose one" in config.stderr


def test_ports_are_on_loopback_and_what_stays_up_is_checked(services):
    for name, service in services.items():
        assert all("127.0.0.1" in str(port) for port in service.get("ports", ()))
        assert ("healthcheck" in service) == (name != "migrate")


def test_the_commands_work_outside_containers(services, postgres):
    class ComposedRedis(Redis):
        def command(self):
            name, *options = natively(services["redis"]["command"])
            return [program(name), *options, "--bind", "127.0.0.1"]

    def natively(words):
        local = {"5432": postgres.port, "6379": redis.port, "8000": http_port, "0.0.0.0": "127.0.0.1"}
        return [re.sub(r"\b(5432|6379|8000|0\.0\.0\.0)\b", lambda m: str(local[m[0]]), word) for word in words]

    def is_healthy(name, env):
        how, *test = natively(services[name]["healthcheck"]["test"])
        command = (
            ["sh", "-c", test[0].replace("$$", "$")]
            if how == "CMD-SHELL"
            else [shutil.which(test[0], path=env.get("PATH")) or program(test[0]), *test[1:]]
        )
        return subprocess.run(command, env=os.environ | env, capture_output=True).returncode == 0

    postgres.start()
    http_port = free_port()
    redis, database = ComposedRedis(), postgres.create_database().rpartition("/")[2]
    env = {
        name: url.replace("postgres:5432/pgmstore", f"127.0.0.1:{postgres.port}/{database}").replace(
            "redis:6379", f"127.0.0.1:{redis.port}"
        )
        for name, url in services["worker"]["environment"].items()
    }
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    urls = env["PGMSTORE_DATABASE_URL"], env["PGMSTORE_BROKER_URL"]
    with redis, Store(*urls) as store:
        assert is_healthy("postgres", {})
        assert is_healthy("redis", services["redis"]["environment"])
        assert not is_healthy("redis", {})
        subprocess.run([COMMAND, *services["migrate"]["command"]], env=os.environ | env, check=True)
        assert not is_healthy("worker", env)

        worker = Worker(*urls)
        worker.command = [COMMAND, *services["worker"]["command"]]
        with worker:
            wait_until(lambda: is_healthy("worker", env))
            store.commit("student", student())
            assert store.run("student", Marginals(), timeout=120) == run(student(), Marginals())
            assert worker.stop() == 0
            assert "broker" not in worker.log()

        assert not is_healthy("server", env)
        with subprocess.Popen([COMMAND, *natively(services["server"]["command"])], env=os.environ | env) as server:
            try:
                wait_until(lambda: is_healthy("server", env))
            finally:
                server.terminate()
