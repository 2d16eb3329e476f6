import pytest

from tests.backends.s3 import s3_server


@pytest.fixture(scope="session")
def s3():
    with s3_server() as server:
        yield server


@pytest.fixture
def s3_access(s3, monkeypatch):
    """This process reaches the S3 server too."""
    from themecast.runtime.s3 import use_settings

    for name, value in s3.environment.items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)
    use_settings({}.get)
    yield s3
    use_settings({}.get)
