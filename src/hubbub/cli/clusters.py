"""`hubbub run`, for a subclass of `hb.Cluster`."""

import time
from typing import Any

from hubbub.cli.printing import escaped
from hubbub.core.columns import plain
from hubbub.core.errors import InputError
from hubbub.core.fields import schema_of
from hubbub.data.call_log import Usage
from hubbub.data.dated import date_name
from hubbub.distributed.containers.cluster import Cluster, cluster_runner, keep_calls, set_up_once


def run_cluster(
    cls: type[Cluster],
    given: dict[str, Any],
    steps: int | None,
    out: str | None,
    overwrite: bool,
    csv: bool,
    for_calls: dict[str, object],
) -> dict[str, Any]:
    from hubbub.distributed.containers.ledger import common_date, free_places

    if csv and not out:
        raise InputError("--csv needs a folder to write to. Add --out DIR.")
    for name in given.keys() - {"seed", "address", "checkpoint_every", *schema_of(cls).params}:
        flag = name.removesuffix("_messages").replace("_", "-")
        raise InputError(f"--{flag} is for one model. In a cluster, each has its own options.")
    start, interrupted = time.perf_counter(), False
    with cls(**given) as cluster:
        keep_calls(cluster, out, **for_calls)
        try:
            if out:  # so that a folder that is taken shows before the run
                set_up_once(cluster)
                free_places(out, cluster.containers, overwrite)
            try:
                cluster.run(cls.default_steps if steps is None else steps)
            finally:
                if out:
                    cluster.results_so_far().save(out, True, csv)
        except KeyboardInterrupt:
            interrupted = True
    ledgers = cluster_runner(cluster).coordinator.ledgers
    return {
        "model": cls.__name__,
        "seed": cluster.seed,
        "steps": cluster.steps,
        **({"date": date} if (date := common_date(ledgers.values(), cluster.steps)) else {}),
        "containers": {name: metrics_of(ledger.last_metrics()) for name, ledger in ledgers.items()},
        **usage_facts(cluster_runner(cluster).coordinator.usage()),
        "fingerprint": None if interrupted else cluster.fingerprint(),
        "seconds": time.perf_counter() - start,
        "interrupted": interrupted,
        "out": out,
    }


def usage_facts(usage: Usage) -> dict[str, object]:
    return {"outside_calls": usage._asdict()} if usage.calls else {}


def metrics_of(last: dict[str, object]) -> dict[str, object]:
    return {name: plain(value) for name, value in last.items() if name not in ("step", "time")}


def cluster_as_text(summary: dict[str, Any]) -> str:
    rows = {
        name: escaped(", ".join(f"{metric} {value}" for metric, value in metrics.items()))
        for name, metrics in summary["containers"].items()
    }
    if "date" in summary:
        rows[date_name(rows)] = summary["date"]
    if "outside_calls" in summary:
        rows["outside calls"] = str(Usage(**summary["outside_calls"]))
    rows |= {"fingerprint": summary["fingerprint"], "saved in": summary["out"]}
    head = (
        f"{summary['model']}: {'interrupted after ' * summary['interrupted']}{summary['steps']:,} "
        f"steps in {summary['seconds']:.2f} s (seed {summary['seed']})"
    )
    width = max(map(len, rows))
    return "\n".join([head, *(f"  {name:{width}}  {text}" for name, text in rows.items() if text)])
