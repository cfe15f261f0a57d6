"""Who is reporting."""

from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from topics.versions import RELEASE

SCOPE = InstrumentationScope("allotter", RELEASE)


def service() -> Resource:
    ours = Resource.create({"service.name": "allotter", "service.version": RELEASE})
    return ours.merge(OTELResourceDetector().detect())
