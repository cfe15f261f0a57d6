"""Short ways to write a capacity-scheduler.xml."""

from pipeline.formats import yarn
from pipeline.formats.yarn.properties import PREFIX

DOMINANT = {"resource-calculator": "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"}
TWO_QUEUES = DOMINANT | {"root.queues": "a,b", "root.a.capacity": 75, "root.b.capacity": 25}


def xml(properties, extra=""):
    entries = "".join(
        f"<property><name>{PREFIX}{name}</name><value>{value}</value></property>\n"
        for name, value in properties.items()
    )
    return f"<configuration>\n{entries}{extra}</configuration>\n"


def translate(properties, extra=""):
    return yarn.translate(xml(TWO_QUEUES | properties, extra).encode(), "cs.xml")
