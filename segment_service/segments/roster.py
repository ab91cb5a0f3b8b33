"""What the listed stores say, together, about who the masters are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from segment_service.errors import ConfigError, SegmentServiceError, UnavailableError
from segment_service.segments.cluster import Cluster, newest
from segment_service.segments.master import Master


@dataclass(frozen=True)
class Roster:
    cluster: Cluster | None
    members: list[Master]  # the listed masters that have answered at some time
    unlisted: list[str]  # UUIDs of the others
    home: Master | None
    misfit: ConfigError | None  # the list itself is wrong
    listed_twice: bool

    def why_incomplete(self, listed: Sequence[Master]) -> SegmentServiceError | None:
        """None if every master is listed and answers, as a check of the stripes needs."""
        if self.misfit:
            return self.misfit
        for master in listed:
            if master.error and (master in self.members or not master.uuid):
                return master.error
        if self.cluster and self.unlisted:
            return ConfigError(
                f"the master {self.cluster.describe(self.unlisted[0])} is not listed.\n"
                "List every master; if that one is gone for good, run `master forget`"
            )
        return None

    def need_home(self) -> Master:
        if self.home:
            return self.home
        if self.misfit:
            raise UnavailableError(str(self.misfit))
        if not self.cluster:
            raise UnavailableError("no store has answered yet")
        if self.cluster.moving:
            raise UnavailableError(
                "the home store is being moved. If not, rerun `master move-home`"
            )
        home = self.cluster.describe(self.cluster.home)
        raise UnavailableError(f"the home store {home} is down or not listed")


def call_roll(listed: Sequence[Master]) -> Roster:
    clusters = newest(master.cluster for master in listed if master.cluster)
    if not clusters:
        return Roster(None, [], [], None, None, False)
    cluster = clusters[0]
    retired = {uuid for each in clusters for uuid in each.retired}
    known = [master for master in listed if master.uuid and master.uuid not in retired]
    copies = Counter(master.uuid for master in known)
    twins = [master.address for master in known if copies[master.uuid] > 1]
    strangers = [master.address for master in known if master.uuid not in cluster.members]
    misfit = None
    if twins:
        misfit = listed_twice(twins)
    elif len(clusters) > 1 or strangers:
        misfit = ConfigError(
            f"{(strangers or [known[-1].address])[0]} was not migrated together with the others.\n"
            "Run `segment-service migrate` with all the stores"
        )
    members = [master for master in known if copies[master.uuid] == 1]
    home = next((m for m in members if cluster.has_home_at(m.uuid) and not misfit), None)
    unlisted = [uuid for uuid in cluster.members if uuid not in copies]
    return Roster(cluster, members, unlisted, home, misfit, bool(twins))


def listed_twice(addresses: Sequence[str]) -> ConfigError:
    return ConfigError(
        f"{' and '.join(addresses)} are one store, or copies of one.\n"
        "List each master once, and no replica"
    )
