"""Equal tasks that exactly fill an empty cluster, beside Fenzo."""

import time
from collections.abc import Iterator
from typing import Final

from benchmarks.driving import Driver, configure, sharing
from benchmarks.peers import peer
from benchmarks.session import Session, fresh, paired
from benchmarks.table import Row, Target
from topics.codec import decode_event, encode
from topics.events import NodeChanged, WorkloadSubmitted

_TARGETS: Final = {2: Target(5, 10), 20: Target(1.3, 3)}
"""By cores on each node."""


def placement(session: Session) -> Iterator[Row]:
    tasks = 20 * session.size(500)
    for cores, target in _TARGETS.items():
        nodes = tasks // cores
        with peer("FenzoPlacement", tasks, nodes, cores, warm_ups=3) as one_round:
            ours, fenzo = paired([(fresh(_place, nodes, cores), one_round()) for _ in range(session.repeats)])
        title = f"Placing {tasks:,} tasks in two queues on {nodes:,} nodes"
        yield Row(title, tasks / ours, "tasks/s", ("Fenzo", tasks / fenzo), target)


def _place(nodes: int, cores: int) -> float:
    tasks = nodes * cores
    driver = Driver(configure(queues=sharing(["q0", "q1"], {"cpu": tasks / 2, "memory": f"{tasks // 2}Gi"})))
    driver.cycle(
        [NodeChanged(node=f"n{n}", allocatable={"cpu": cores, "memory": f"{cores}Gi"}) for n in range(nodes)]
    )
    records = [
        encode(WorkloadSubmitted(workload=f"w{n}", queue=f"q{n % 2}", requests={"cpu": 1, "memory": "1Gi"}))
        for n in range(tasks)
    ]
    began = time.perf_counter()
    list(map(encode, driver.cycle(list(map(decode_event, records)))))
    took = time.perf_counter() - began
    driver.audit(admitted=tasks, matched=tasks)
    return took
