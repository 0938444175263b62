"""One self-contained page about a run. It has no scripts and fetches nothing."""

from collections import Counter
from importlib import resources

import jinja2
import yaml

from cfsdk._data.sample import Dropped
from cfsdk._engine.folder import RunFolder, count_drops
from cfsdk._engine.parquet import read_sets
from cfsdk._report.curve import curve
from cfsdk._report.gallery import Gallery


def render_page(folder: RunFolder) -> str:
    gallery = Gallery()
    splits: Counter[str] = Counter()
    kinds: Counter[str] = Counter()
    labels: Counter[int] = Counter()
    for item in read_sets(folder.path):
        gallery.consider(item)
        splits[item.split] += 1
        kinds.update(member.edit.kind for member in item.members[1:])
        labels.update(label for row in item.labels for label in row)
    drops = [Dropped(**drop) for drop in folder.read("dropped.jsonl", [])]
    metrics, config = folder.read("metrics.json", {}), folder.config
    measures = {name: list(found["measure_intervals"]) for name, found in metrics.get("after", {}).items()}
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    source = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    return templates.from_string(source).render(
        name=folder.path.resolve().name,
        config=config,
        config_text=yaml.safe_dump(config, sort_keys=False, allow_unicode=True),
        metrics=metrics,
        measures=measures,
        curve=curve(folder.read("training.jsonl", [])),
        sources=folder.manifest["steps"].get("sets", {}).get("sources"),
        usage=folder.manifest["steps"].get("sets", {}).get("usage", {}),
        splits=splits,
        kinds=kinds,
        labels=labels,
        drops=drops,
        drop_counts=count_drops(drops),
        cards=gallery.cards(),
    )
