"""The long-lived parts of one server process."""

from gda_service.api.admission import Admission
from gda_service.api.batching import Batcher
from gda_service.api.counters import SharedCounters
from gda_service.api.metrics import Metrics
from gda_service.api.spool import remove_abandoned
from gda_service.api.workers import Workers
from gda_service.registry.catalogue import Catalogue
from gda_service.registry.publisher import Publisher
from gda_service.settings import Settings
from gda_service.store.opening import open_database


class Services:
    def __init__(self, settings: Settings, counters: SharedCounters | None) -> None:
        remove_abandoned()
        self.settings = settings
        self.limits = settings.limits
        # Counters come from a parent process, which has opened the database already.
        self.database = open_database(settings.database, is_checked=counters is not None)
        self.catalogue = Catalogue(self.database, settings.cache_bytes)
        self.publisher = Publisher(self.catalogue, settings.limits)
        self.workers = Workers(settings.helper_processes)
        self.admission = Admission(settings.max_inflight_bytes)
        self.metrics = Metrics(counters)
        self.batcher = Batcher(self.catalogue, self.metrics)

    def close(self) -> None:
        self.workers.close()
        self.database.close()
