"""One process of test_many_hosts.py: fit from half of the rows, and save what this host sees."""

import sys

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxbayes as jb

COORDINATOR = "127.0.0.1:29500"  # free, since the network namespace is new


def main(rank):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        COORDINATOR,
        num_processes=2,
        process_id=rank,
        coordinator_bind_address=COORDINATOR,
        cluster_detection_method="deactivate",
    )
    with np.load(f"rows{rank}.npz") as half:
        x, y = half["x"], half["y"]
    seen = {}
    for kind in (AxisType.Explicit, AxisType.Auto):
        sharding = NamedSharding(jax.make_mesh((4,), ("rows",), (kind,)), P("rows"))
        rows, labels = (jax.make_array_from_process_local_data(sharding, a) for a in (x, y))
        model = jb.fit(jb.Gaussian("full"), rows, labels, 3)
        shards = model.predict_proba(rows).addressable_shards
        seen[kind.name] = np.concatenate([shard.data for shard in shards])

    if rank == 1:  # alone, so any collective would hang
        seen["alone"] = jb.batch_predict(model, x, output="proba")
        x = np.full_like(x, np.nan)
    with pytest.raises(ValueError, match="some process has a bad value"):
        jb.fit(jb.Gaussian("full"), jax.make_array_from_process_local_data(sharding, x), labels, 3)
    np.savez(f"seen{rank}.npz", **seen)
    jax.distributed.shutdown()


if __name__ == "__main__":
    main(int(sys.argv[1]))
