import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from filelock import FileLock

from cfsdk import Run, UserError
from cfsdk_plugins.executors.ray_data import share_out
from cfsdk_tests.support import faulty
from cfsdk_tests.support.faulty import ONE, TWO, logged, pipeline, stored

pytestmark = pytest.mark.usefixtures("cues")


@pytest.mark.parametrize("executor", [TWO, {"name": "ray", "workers": 2}], ids=["local", "ray"])
def test_workers_give_the_same_bytes_and_outlive_deaths(executor, plain, cues):
    if executor["name"] == "ray":
        pytest.importorskip("ray.data")
    (cues / "render-4").write_text("SIGKILL SIGKILL")
    pipeline("run", executor=executor).generate()
    assert stored("run") == plain
    assert str(os.getpid()) not in {process for _, process in logged("render")}
    assert len(logged("render-")) == 12 + 2 * 2  # Only the shard in flight starts again.
    loads = [process for _, process in logged("load")]
    assert len(loads) == len(set(loads)) <= 3


def test_a_given_ray_is_joined_and_left_running(plain):
    ray = pytest.importorskip("ray")
    cluster = pytest.importorskip("ray.cluster_utils").Cluster()
    head = cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=10**8)
    try:
        pipeline("run", executor={"name": "ray", "address": cluster.address}).generate("parse")
        assert not ray.is_initialized()
        assert head.remaining_processes_alive()
        ray.init(cluster.address)
        assert len(ray._private.state.jobs()) == 2
    finally:
        ray.shutdown()
        cluster.shutdown()
    pipeline("run").generate()
    assert stored("run") == plain
    assert len(logged("after-parse")) == 4


def test_stitched_photos_are_the_same_from_any_number_of_workers(coco):
    def sets(out, executor):
        renderer = {"name": "mix", "renderers": ["stitch", "retouch", "reframe"]}
        return stored(pipeline(out, data=coco, renderer=renderer, filters=[], executor=executor).generate().path)

    assert sets("a", ONE) == sets("b", "local") == sets("c", {"name": "local", "workers": 3})


def test_a_source_that_keeps_killing_its_worker_is_set_aside_until_a_retry(plain, cues):
    (cues / "render-4").write_text("SIGKILL SIGKILL SIGKILL")
    run = pipeline("run", executor=TWO).generate()
    assert [(drop.id, drop.reason.partition(":")[0]) for drop in run.dropped] == [("4", "crashed its worker")]
    assert len(list(run.sets())) == 11
    pipeline("run").generate(retry_dropped=True)
    assert stored("run") == plain


def test_a_workers_message_reaches_the_user(cues):
    (cues / "render-4").write_text("user")
    with pytest.raises(UserError, match="mend it"):
        pipeline("run", executor=TWO).generate()


def test_a_worker_with_other_weights_is_refused(monkeypatch):
    monkeypatch.setattr("cfsdk_plugins.parsers.rules.Rules.fingerprint", lambda _: "known to this process alone")
    with pytest.raises(UserError, match="other code or weights for the parser rules"):
        pipeline("run", executor=TWO).generate()


def test_a_plugin_that_cannot_be_sent_is_refused_with_a_cure():
    judge = faulty.Watching()
    judge._lock = threading.Lock()
    with pytest.raises(UserError, match=r"cannot be sent to a worker.*workers: 1"):
        pipeline("run", filters=[judge], executor=TWO).generate()


@pytest.mark.parametrize(
    ("nodes", "needs", "gpus", "expected"),
    [
        ([{"CPU": 16, "GPU": 2}, {"CPU": 8}], "cpu", 1, (24, 1, 0)),
        ([{"CPU": 16, "GPU": 2}, {"CPU": 8}], "device", 1, (2, 4, 1)),
        ([{"CPU": 8, "GPU": 2}, {"CPU": 0}], "device", 0.5, (4, 2, 0.5)),
        ([{"CPU": 2, "GPU": 4}], "device", 1, (2, 1, 1)),
        ([{"CPU": 16}, {"CPU": 2}], "device", 1, (9, 2, 0)),
        ([{"CPU": 16, "GPU": 2}], "network", 1, (1, 1, 0)),
    ],
)
def test_ray_shares_out_cores_and_gpus(nodes, needs, gpus, expected):
    assert share_out(nodes, needs, gpus) == expected


def test_ray_refuses_a_worker_that_fits_on_no_node():
    with pytest.raises(UserError, match=r"Lower executor\.gpus"):
        share_out([{"CPU": 8, "GPU": 1}], "device", 2)


def test_tasks_draw_only_their_share_and_the_last_stores_the_sets(plain):
    pipeline("run").generate(shard=(1, 2))
    assert [place for place, _ in logged("render")] == [f"render-{n}" for n in (3, 4, 5, 9, 10, 11)]
    assert not Path("run/sets").exists()
    with pytest.raises(UserError, match=r"incomplete: 1 of its tasks .*--shard 0/2"):
        pipeline("run").train()
    pipeline("run").generate(shard=(0, 2))
    assert stored("run") == plain
    assert len(logged("render")) == 12
    assert not Path("run/tasks").exists()


def test_a_second_array_shares_the_filters_too(plain):
    for until in ("render", None):
        pipeline("run").generate(until, shard=(0, 2))
        assert len(logged("filter")) == (0 if until else 6)
        pipeline("run").generate(until, shard=(1, 2))
    assert stored("run") == plain


def test_tasks_work_side_by_side_and_a_dead_ones_claim_lapses(plain, cues):
    def task(index):
        settings = ("renderer=faulty", "filters=[duplicates, watching]", "executor.workers=1")
        flags = [part for setting in settings for part in ("--set", setting)]
        return faulty.command("generate", "--limit", 12, "--out", "run", "--shard", f"{index}/3", *flags).returncode

    (cues / "render-4").write_text("SIGKILL")
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(task, range(3))) == [0, -9, 0]
    assert not Path("run/sets").exists()
    assert task(1) == 0
    assert stored("run") == plain
    assert len(logged("render")) == 12 + 2


def test_a_task_refuses_a_twin_another_cache_and_a_bad_number(cli):
    pipeline("run").generate(shard=(0, 3))
    with FileLock("run/.lock-1-of-3"), pytest.raises(UserError, match="task 1-of-3 of run is in use"):
        pipeline("run").generate(shard=(1, 3))
    with pytest.raises(UserError, match="Set CFSDK_CACHE to one folder"):
        pipeline("run", cache="elsewhere").generate(shard=(1, 3))
    for given in ("3/3", "1", "a/b", "0/0"):
        result = cli("generate", "--limit", 3, "--shard", given)
        assert (result.code, "write I/N" in result.err) == (2, True)
    assert len(list(Run(pipeline("run").generate().path).sets())) == 12


def test_a_larger_limit_reuses_the_shards_that_it_shares():
    pipeline("a", "cache").generate()
    pipeline("b", "cache", overrides={"data.limit": 15}).generate()
    assert len(logged("render")) == 15
