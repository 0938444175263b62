from pathlib import Path

import pytest
import yaml

import cfsdk
from cfsdk import Pipeline, UserError


def test_the_preset_follows_the_data(coco):
    assert Pipeline().config["renderer"]["name"] == Pipeline(limit=3).config["renderer"]["name"] == "shapes"
    for pipeline in (Pipeline(data=coco), Pipeline({"data": "coco/"}), Pipeline(overrides={"data.path": str(coco)})):
        assert pipeline.config["renderer"]["name"] == "mix"
        assert pipeline.config["data"]["path"] == str(coco)


def test_naming_another_plugin_drops_the_old_options():
    first = {"loss": {"name": "multi-choice", "direction": "text"}}
    assert Pipeline(first, overrides={"loss": "multi-choice"}).config["loss"]["direction"] == "text"
    for change in ({"loss": "sigmoid"}, {"loss.name": "sigmoid"}, {"loss": {"name": "sigmoid"}}):
        assert Pipeline(first, overrides=change).config["loss"] == {"name": "sigmoid"}


def test_a_list_item_is_set_by_name_or_position():
    config = Pipeline(overrides={"variators.count.most": 3, "variators.0.share": 7}).config
    assert config["variators"][0]["share"] == 7
    assert next(v for v in config["variators"] if v["name"] == "count")["most"] == 3


@pytest.mark.parametrize("preset", ["quickstart", "cpu", "paper"])
def test_a_resolved_config_resolves_to_itself(preset, coco):
    config = Pipeline(preset=preset, **({} if preset == "quickstart" else {"data": coco})).config
    Path("saved.yaml").write_text(yaml.safe_dump(config))
    assert Pipeline("saved.yaml").config == config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("loss: set-awre", 'c.yaml: loss: no loss is named "set-awre". Did you mean "set-aware"?'),
        ("trainer: {rnak: 3}", 'c.yaml: trainer: lora: there is no option "rnak". Did you mean "rank"?'),
        ("trainer: {rank: 0}", "rank: Input should be greater than or equal to 1"),
        ("filter: []", 'Did you mean "filters"?'),
        ("sets: {size: 1}", "c.yaml: sets: size"),
        ("data: nowhere/", "nowhere does not exist"),
        ("data: coco", 'the option "path" is required'),
        ("filters: [clip, clip]", "list each filter once"),
        ("loss: sigmoid\nloss: contrastive", 'c.yaml, line 2: this is not valid YAML: "loss" is given twice'),
        ("loss: [", "not valid YAML"),
        ("- a", "a config is a mapping"),
        ("", "a config is a mapping"),
        ("loss: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_a_bad_config_says_where_and_what(text, message):
    Path("c.yaml").write_text(text)
    with pytest.raises(UserError) as raised:
        Pipeline("c.yaml")
    assert message in str(raised.value)


def test_a_secret_option_is_not_written():
    from pydantic import SecretStr

    class Keyed(cfsdk.Parser):
        class Options(cfsdk.Options):
            key: SecretStr

        def parse(self, sample, image):
            return sample.scene

    run = Pipeline(parser=Keyed(key="hunter2"), limit=2, out="run", progress=False).generate()
    assert run.config["parser"]["key"] == "**********"
