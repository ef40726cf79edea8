"""The long-lived parts of one server process."""

from gda_service.api.counters import SharedCounters
from gda_service.api.execution.admission import Admission
from gda_service.api.execution.batcher import Batcher
from gda_service.api.execution.executor import Executor
from gda_service.api.http.spool import remove_abandoned
from gda_service.api.metrics import Metrics
from gda_service.settings import Settings
from gda_service.store.catalogue import Catalogue
from gda_service.store.opening import open_database
from gda_service.store.publisher import Publisher


class Services:
    def __init__(self, settings: Settings, counters: SharedCounters | None) -> None:
        remove_abandoned()
        self.settings = settings
        self.limits = settings.limits
        # Counters come from a parent process, which has opened the database already.
        self.database = open_database(settings.database, is_checked=counters is not None)
        self.catalogue = Catalogue(self.database, settings.cache_bytes)
        self.publisher = Publisher(self.catalogue)
        self.executor = Executor(settings)
        self.admission = Admission(settings.max_inflight_bytes)
        self.metrics = Metrics(counters)
        self.batcher = Batcher(self.catalogue, self.metrics)

    async def close(self) -> None:
        await self.executor.close()
        self.database.close()
