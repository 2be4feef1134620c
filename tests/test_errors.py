"""Errors as they cross the database and HTTP."""

from pgmstore.errors import NotFoundError, PgmstoreError, error_from_code


def test_a_code_gives_our_own_class_whatever_an_application_derives():
    class ApplicationError(PgmstoreError):
        pass

    assert type(error_from_code(ApplicationError.code, "lost")) is PgmstoreError
    assert type(error_from_code("not_found", "gone")) is NotFoundError
