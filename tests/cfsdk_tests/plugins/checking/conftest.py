import pytest

from cfsdk_tests.support import judges


@pytest.fixture(scope="session")
def detr(tmp_path_factory):
    return judges.tiny_detr(tmp_path_factory.mktemp("detr"))


@pytest.fixture(scope="session")
def vlm(tmp_path_factory):
    return judges.tiny_vlm(tmp_path_factory.mktemp("vlm"))
