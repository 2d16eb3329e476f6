"""MLflow's own Unity Catalog client, against a stand-in that keeps the published limits."""

import json
import re
from dataclasses import replace
from datetime import date, timedelta

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import RestException
from mlflow.store._unity_catalog.registry.rest_store import UcModelRegistryStore
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from mlflow.utils.proto_json_utils import parse_dict

from tests.models.bank import fitted
from themecast.config.settings import load_settings
from themecast.errors import ThemecastError
from themecast.models.files import to_files
from themecast.training.history import ModelRecipe, Move, Origin
from themecast.training.registry import Registry

NAME = "bank.marketing.themecast"
DAY = date(2025, 3, 3)
ORIGIN = Origin(ModelRecipe("frequency", {"long": "x" * 2000}), DAY, DAY, {}, "digest")


class UnityCatalog:
    """One registered model. A method answers the request of its name."""

    def __init__(self):
        self.exists, self.tags, self.aliases, self.versions = False, {}, {}, []

    def CreateRegisteredModel(self, name):
        self.exists = True
        return self.GetRegisteredModel(name)

    def GetRegisteredModel(self, name):
        if not self.exists:
            raise RestException({"error_code": "RESOURCE_DOES_NOT_EXIST", "message": name})
        tags = [{"key": key, "value": value} for key, value in self.tags.items()]
        aliases = [{"alias": alias, "version": number} for alias, number in self.aliases.items()]
        return {"registered_model": {"name": name, "tags": tags, "aliases": aliases}}

    def SetRegisteredModelTag(self, name, key, value):
        self.tags[key] = value
        self.check(self.tags)

    def SetRegisteredModelAlias(self, name, alias, version):
        self.aliases[alias] = version

    def CreateModelVersion(self, name, tags, run_id, **rest):
        self.check({tag["key"]: tag["value"] for tag in tags})
        self.versions.append({"name": name, "version": str(len(self.versions) + 1)})
        return {"model_version": self.versions[-1]}

    def FinalizeModelVersion(self, name, version):
        return {"model_version": self.versions[int(version) - 1] | {"status": "READY"}}

    def SearchModelVersions(self, filter, max_results, page_token="0"):
        assert filter == f"name = '{NAME}'"
        after = int(page_token) + 1
        more = {"next_page_token": str(after)} if after < len(self.versions) else {}
        return {"model_versions": self.versions[after - 1 : after]} | more

    @staticmethod
    def check(tags):
        assert len(tags) <= 20
        assert not any(re.search(r"[.,=/:-]", key) or len(text) > 255 for key, text in tags.items())


@pytest.fixture
def catalog(monkeypatch, tmp_path):
    catalog = UnityCatalog()

    def call(store, request, body, extra_headers=None):
        answer = getattr(catalog, request.__name__.removesuffix("Request"))(**json.loads(body))
        parse_dict(answer or {}, response := store._get_response_from_method(request))
        return response

    def storage(store, version, name):
        return LocalArtifactRepository(str(tmp_path / "catalog" / version.version))

    monkeypatch.setattr(UcModelRegistryStore, "_call_endpoint", call)
    monkeypatch.setattr(UcModelRegistryStore, "_get_artifact_repo", storage)
    return catalog


def settings(**registry):
    return load_settings({"schema": "bank.marketing", "training": {"registry": registry}})


def test_more_moves_than_a_model_may_have_tags_and_a_cut_between_record_and_alias(
    catalog, tmp_path, monkeypatch
):
    uris = {"tracking_uri": f"sqlite:///{tmp_path}/runs.db", "registry_uri": "databricks-uc"}
    conf = settings(name=NAME, **uris).training.registry
    registry, files = Registry(conf, tmp_path), to_files(fitted("frequency"))
    first, second = (registry.register(ORIGIN, files, {}, {}, {}) for _ in range(2))
    moves = [Move(DAY, "promote", "1", None, "no champion")]
    moves += [Move(DAY + timedelta(n), "reject", "2", "1", "worse") for n in range(21)]
    for move in moves:
        registry.record([move], challenger="2")

    assert catalog.aliases == {"champion": "1", "challenger": "2"}
    assert (tmp_path / "catalog" / "2" / "MLmodel").exists()

    moves.append(replace(moves[-1], action="promote"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MlflowClient, "set_registered_model_alias", interrupt)
        registry.record(moves[-1:])

    afresh = Registry(conf, tmp_path)
    history = afresh.history()
    assert (history.versions, list(history.moves)) == ({"1": first, "2": second}, moves)
    assert history.alias == catalog.aliases["champion"] == "2"
    assert afresh.files(history.champion()) == files


def interrupt(*arguments):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("registry", "words"),
    [
        ({"tracking_uri": "databricks", "experiment": "/Shared/t"}, "three levels"),
        ({"tracking_uri": "databricks", "name": NAME}, "needs a path"),
        ({"registry_uri": "uc:http://localhost", "name": NAME}, "no aliases"),
    ],
)
def test_settings_that_the_store_would_refuse_after_training_are_refused_at_once(registry, words):
    with pytest.raises(ThemecastError, match=words):
        settings(**registry)


def test_databricks_registers_in_unity_catalog_under_the_same_profile():
    conf = settings(tracking_uri="databricks://prod", name=NAME, experiment="/Shared/t")

    assert conf.training.registry.effective_registry_uri == "databricks-uc://prod"
