from datetime import timedelta

import pytest
import sqlalchemy as sa

from pgmstore import ConflictError, InvalidQueryError, NotFoundError
from pgmstore.database.tokens import sessions, tokens
from tests.cli.command import pgmstore, pgmstore_json
from tests.services import wait_until


def test_a_token_names_its_holder_until_it_is_revoked(store):
    made = store.create_token("ana", "submit", timedelta(days=1))
    session = store.open_session(made.token, 60)
    assert store.token_holder(made.token) == store.session_holder(session) == ("ana", "submit")
    assert store.token_holder(session) is store.session_holder(made.token) is None
    assert store.token_holder(made.token[:-1]) is store.open_session("wrong", 60) is None

    assert store.revoke_token("ana").valid is False
    assert store.token_holder(made.token) is store.session_holder(session) is None


def test_no_secret_is_stored_or_shown(store):
    made = store.create_token("ana", "read")
    session = store.open_session(made.token, 60)
    with store._database.read() as connection:
        rows = [*connection.execute(sa.select(tokens)), *connection.execute(sa.select(sessions))]
    text = f"{list(map(tuple, rows))} {made} {store.tokens()}"
    assert len(rows) == 2
    assert made.token[4:] not in text
    assert session not in text


def test_tokens_and_sessions_expire(store):
    brief = store.create_token("brief", "read", 0.05).token
    session = store.open_session(store.create_token("lasting", "read").token, 0.05)
    wait_until(lambda: not store.token_holder(brief) and not store.session_holder(session))
    assert store.token_holder(store.create_token("brief", "write").token) == ("brief", "write")


def test_a_name_has_one_valid_token(store):
    first = store.create_token("ana", "read").token
    with pytest.raises(ConflictError, match="already"):
        store.create_token("ana", "admin")
    assert store.token_holder(first) == ("ana", "read")
    store.create_token("ana", "write", replace=True)
    assert store.token_holder(first) is None
    assert [(token.role, token.valid) for token in store.tokens()] == [("read", False), ("write", True)]


def test_bad_requests_make_nothing(store):
    names = [("", "read"), (" ana", "read"), ("a\nb", "read"), ("a" * 201, "read")]
    for arguments in [*names, ("a", "root"), ("a", "read", 0), ("a", "read", float("nan")), ("a", "read", 1e30)]:
        with pytest.raises(InvalidQueryError):
            store.create_token(*arguments)
    with pytest.raises(NotFoundError):
        store.revoke_token("a")
    assert store.tokens() == []


def test_the_commands(store):
    env = {"PGMSTORE_DATABASE_URL": store.settings.database_url}
    made = pgmstore_json("token", "create", "app", "--role", "submit", "--expires", "90d", env=env)
    printed = pgmstore("token", "create", "ana", "--role", "Read", env=env).stdout
    assert store.token_holder(made["token"]) == ("app", "submit")
    assert store.token_holder(printed.strip()) == ("ana", "read")
    pgmstore("token", "revoke", "app", env=env)
    assert [token["valid"] for token in pgmstore_json("token", "list", env=env)] == [False, True]
    assert "ana" in pgmstore("token", "list", env=env).stdout
