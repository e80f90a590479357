"""One run of readings from each of several machines, in arrays of (machines, readings, ...).

Baselines and bounds stay as they are throughout a run. A short run is padded with its last row.
"""

from dataclasses import dataclass

import numpy as np

from ruld.model.screening import Fault
from ruld.model.watcher.conditions import all_terms, fading_means, last_known, present_terms
from ruld.model.watcher.departures import both_ways, filled, in_bounds
from ruld.model.watcher.memory import FIXED, RECENT, SEASON, keeps_spiking, towards_normal
from ruld.model.watcher.tables import ALONE, AMONG_PEERS, Profile, View, WatchTables

FAR = 1e6  # scales of a setting
UNFAMILIAR = 6  # times as far out as training's conditions: nothing can be expected there
LARGEST_DEPARTURE = 4  # sudden bounds; a wilder value would take weeks to fade from the means
LONE_LEAP = 0.9  # sudden bounds
USUAL, PEER_DOUBT = 0.4, 0.5  # of a sensor's bound; of what a peer predicts from beyond that
INVOLVED = 0.5  # of its bound: a sensor is part of the explanation
ALONE_BLAME = 0.8  # the peers are better at telling which sensor it is
FIRST_OUT_BLAME = 2.5  # times; a fault spreads, and the sensor that warned first is the nearest to it
EPISODE_BLAME = 0.2  # for a sensor that has warned already, so that the suspect does not flicker
MEAN_OF_VIEW = [0, 1, 1, 1]  # from View.FAST on
BASELINE_OF_VIEW = np.array((RECENT, RECENT, SEASON, FIXED))


@dataclass(frozen=True)
class Findings:
    """One entry for each row. Values are in the sensors' own units."""

    anomaly: np.ndarray  # NaN where too little was heard
    suspect: np.ndarray
    expected: np.ndarray  # (n, S)
    change: np.ndarray  # (n, S) the recent level less the baseline
    faults: np.ndarray  # (n, K + S) of Fault
    unfamiliar: np.ndarray  # the conditions are missing, or unlike those in training
    settling: np.ndarray

    def take(self, rows: np.ndarray) -> "Findings":
        return Findings(*(each[rows] for each in vars(self).values()))


class Run:
    def __init__(self, tables: WatchTables, profile: Profile, records: np.ndarray, real: np.ndarray) -> None:
        """The profile's arrays have a first axis for the machines. `real` is false in the padding."""
        self._tables, self._profile, self._records, self._real = tables, profile, records, real
        self._last = np.arange(len(records)), real.sum(axis=1) - 1
        settled = records["settled"]
        self._begun = (settled > 0)[:, None]
        # A baseline of few readings is itself in doubt.
        doubt = np.sqrt(np.maximum(tables.scale.settling / np.maximum(settled, 1), 1))
        self._bounds = profile.bounds * (records["noise"] * doubt[:, None])[:, None]

    def follow(self, values: np.ndarray, times: np.ndarray) -> Findings:
        """Judge the readings, and add them to the records."""
        tables, records = self._tables, self._records
        settings, readings = np.split(values, [len(tables.fleet.centres)], axis=2)
        all_faults = self._screen(values)
        of_settings, faults = np.split(all_faults, [len(tables.fleet.centres)], axis=2)
        predicted, novelty = self._predict(settings, times)
        unfamiliar = ~(novelty <= UNFAMILIAR) | of_settings.any(axis=2)
        residuals = readings - predicted
        residuals[(faults != Fault.NONE) | unfamiliar[..., None]] = np.nan
        residuals = self._tamed(residuals, novelty)
        present = ~np.isnan(residuals)

        complete = self._completed(residuals)
        sudden, lone = self._sudden(complete)
        if (lone := lone & present).any():
            records["spikes"] += (lone & self._real[..., None]).sum(axis=1, dtype=np.int32)
            lone &= ~keeps_spiking(tables, records, self._profile)[:, None]
            faults[lone], residuals[lone] = Fault.OUTLIER, np.nan
            complete = self._completed(residuals)
        means = fading_means(records["means"], complete, tables.scale.means)
        baselines = self._baselines(means)
        shares = self._shares(means, baselines)
        rises = np.maximum(shares.max(axis=(2, 3)), sudden)
        falls = -np.minimum(shares.min(axis=(2, 3)), sudden)
        scores = np.maximum(rises, falls * tables.fall_weights)

        peaks = records["peaks"]
        warned = (records["episode"] > 0) | (np.maximum(peaks[:, 0], peaks[:, 1] * tables.fall_weights) >= 1)
        found = Findings(
            anomaly=self._anomaly(scores, warned, present),
            suspect=np.zeros(unfamiliar.shape, np.intp),
            expected=predicted + baselines[:, :, RECENT],
            change=means[:, :, 0] - baselines[:, :, RECENT],
            faults=all_faults,
            unfamiliar=unfamiliar,
            settling=self._real & ((records["settled"] < tables.scale.settling).mean(axis=1) > 0.5)[:, None],
        )
        if (odd := found.anomaly >= INVOLVED - 0.01).any():
            self._explain(found, odd, warned, scores, shares, complete, means, baselines)
        found.expected[unfamiliar[..., None] | ~self._begun] = np.nan
        self._remember(residuals, means, rises, falls)
        return found

    def _predict(self, settings: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the conditions predict, and how far out they lie: 1 within training's, NaN if missing."""
        records, profile, last = self._records, self._profile, self._last
        standard = ((settings - profile.centres[:, None]) / profile.scales[:, None]).clip(-FAR, FAR)
        present = present_terms(standard)
        novelty = np.sqrt(np.linalg.norm(present @ profile.familiarity, axis=2).clip(1))  # terms are squares
        standard[novelty > UNFAMILIAR] = np.nan
        standard = last_known(records["last_settings"], standard)[:, 1:]
        fresh = records["readings"] == 0
        records["lagged"][fresh] = standard[fresh, :1]
        lagged = fading_means(records["lagged"], standard, self._tables.scale.lags)
        times = last_known(records["last_time"][:, None], times[..., None])[:, 1:, 0]
        records["last_settings"], records["lagged"] = standard[last], lagged[last]
        records["last_time"] = times[last]
        return all_terms(present, lagged, times) @ profile.weights, novelty

    def _screen(self, readings: np.ndarray) -> np.ndarray:
        """A value is stuck once it has repeated far more often than any did in training."""
        records = self._records
        known = last_known(records["last_values"], readings)
        counts = records["repeats"][:, None] + (readings == known[:, :-1]).cumsum(axis=1)
        counts -= np.maximum.accumulate(counts * (known[:, 1:] != known[:, :-1]), axis=1)
        records["last_values"], records["repeats"] = known[:, 1:][self._last], counts[self._last]
        faults = (counts > self._profile.repeats[:, None]) * np.uint8(Fault.STUCK)
        faults[np.isnan(readings)] = Fault.MISSING
        return faults

    def _tamed(self, residuals: np.ndarray, novelty: np.ndarray) -> np.ndarray:
        """A departure counts for less in conditions that training hardly saw.

        A reading that lies very far out is scaled down as a whole, so that the same sensor stands out.
        """
        recent = self._records["baselines"][:, None, RECENT]
        moved = (residuals - recent) / novelty[..., None]
        sizes = np.abs(moved * self._begun) / self._bounds[:, None, View.SUDDEN, ALONE]
        excess = np.fmax.reduce(sizes, axis=2, keepdims=True, initial=LARGEST_DEPARTURE) / LARGEST_DEPARTURE
        return np.where(self._begun, recent + moved / excess, residuals)

    def _completed(self, residuals: np.ndarray) -> np.ndarray:
        """A sensor that says nothing is taken to stay where it was, but for what its peers say."""
        level = self._records["level"][:, None]
        return level + filled(np.where(self._begun, residuals - level, np.nan), self._profile.peers)

    def _sudden(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The part of each reading's departure that the one before bears out, and which leaps are lone."""
        records = self._records
        departures = both_ways(
            (residuals - records["baselines"][:, None, RECENT]) * self._begun, self._profile.peers
        )
        shares = in_bounds(departures, self._bounds[:, None, View.SUDDEN], self._tables.harmless_falls)
        alone, among_peers = shares[:, :, ALONE], shares[:, :, AMONG_PEERS]
        now = np.where(np.abs(alone) > np.abs(among_peers), alone, among_peers)
        before = np.concatenate((records["last_sudden"][:, None], now[:, :-1]), axis=1)
        records["last_sudden"] = now[self._last]
        borne_out = np.minimum(np.maximum(now, np.minimum(before, 0)), np.maximum(before, 0))
        return borne_out, np.abs(now) > np.maximum(LONE_LEAP, 2 * np.abs(borne_out))

    def _baselines(self, means: np.ndarray) -> np.ndarray:
        """(machines, readings, 3, S). A move back to normal is no departure, nor is staying cool."""
        records = self._records
        baselines = records["baselines"][:, None].repeat(means.shape[1], axis=1)
        if (recovering := records["recovering"] > 0).any():
            baselines = np.where(
                recovering[:, None, None], towards_normal(baselines, means[:, :, 0]), baselines
            )
        if self._tables.harmless_falls.any():
            fixed = baselines[:, :, FIXED]
            coolest = np.where(self._tables.harmless_falls, np.minimum(baselines[:, :, RECENT], fixed), fixed)
            baselines[:, :, FIXED] = np.minimum(np.maximum(means[:, :, 1], coolest), fixed)
        return baselines

    def _shares(self, means: np.ndarray, baselines: np.ndarray) -> np.ndarray:
        """The departures over their bounds: (machines, readings, views from FAST on, 2, S)."""
        departures = (means[:, :, MEAN_OF_VIEW] - baselines[:, :, BASELINE_OF_VIEW]) * self._begun[:, None]
        peers, bounds = self._profile.peers, self._bounds[:, None, View.FAST :]
        flat = len(means), -1, means.shape[-1]
        both = both_ways(departures.reshape(flat), peers).reshape(*departures.shape[:3], 2, -1)
        # A peer that has left its usual range says less of the others.
        if (strayed := np.abs(departures) - USUAL * bounds[..., ALONE, :]).max() > 0:
            strayed = strayed.clip(0)
            doubt = (strayed.reshape(flat) @ np.abs(peers)).reshape(strayed.shape) - strayed
            bounds = np.broadcast_to(bounds, both.shape).copy()
            bounds[..., AMONG_PEERS, :] += PEER_DOUBT * doubt
        return in_bounds(both, bounds, self._tables.harmless_falls)

    def _anomaly(self, scores: np.ndarray, warned: np.ndarray, present: np.ndarray) -> np.ndarray:
        """It is 1 or more throughout an episode. With half the sensors silent, only a warning is given."""
        largest = np.abs(scores.max(axis=2))
        in_episode = warned.any(axis=1, keepdims=True) | np.logical_or.accumulate(largest >= 1, axis=1)
        anomaly = np.where(in_episode, np.maximum(largest, 1), np.minimum(largest, 0.99))
        heard, watched = present.sum(axis=2), self._profile.watched.sum(axis=1, keepdims=True)
        return np.where((heard > 0) & (in_episode | (2 * heard >= watched)), anomaly, np.nan)

    def _explain(
        self,
        found: Findings,
        odd: np.ndarray,
        warned: np.ndarray,
        scores: np.ndarray,
        shares: np.ndarray,
        residuals: np.ndarray,
        means: np.ndarray,
        baselines: np.ndarray,
    ) -> None:
        """Name each odd row's suspect, and measure it by the baseline and the peers that show it best."""
        machine, scores, baselines = np.nonzero(odd)[0], scores[odd], baselines[odd]
        sizes = np.maximum(shares[odd], -shares[odd] * self._tables.fall_weights)
        sizes[:, :, ALONE] *= ALONE_BLAME
        blame = np.maximum(sizes.max(axis=(1, 2)), ALONE_BLAME * scores) + EPISODE_BLAME * warned[machine]
        first_out, is_fading = self._records["first_out"][machine], scores.max(axis=1, keepdims=True) < 1
        blame = blame * np.where(first_out & (scores >= 1), FIRST_OUT_BLAME, 1) + (first_out & is_fading)
        rows, suspect = np.arange(len(machine)), blame.argmax(axis=1)
        view, way = np.divmod(sizes[rows, :, :, suspect].reshape(len(rows), -1).argmax(axis=1), 2)
        baseline = baselines[rows, BASELINE_OF_VIEW[view]]
        peers = self._profile.peers[machine % len(self._profile.peers), :, suspect]

        def by_peers(departures: np.ndarray) -> np.ndarray:
            return way * (departures[rows, suspect] - (departures * peers).sum(axis=1))

        expected = found.expected[odd] - baselines[:, RECENT] + baseline
        expected[rows, suspect] += by_peers(residuals[odd] - baseline)
        moved = means[odd][:, 0] - baseline
        change = moved * (scores >= INVOLVED)
        change[rows, suspect] = moved[rows, suspect] - by_peers(moved)
        found.suspect[odd], found.expected[odd], found.change[odd] = suspect, expected, change

    def _remember(
        self, residuals: np.ndarray, means: np.ndarray, rises: np.ndarray, falls: np.ndarray
    ) -> None:
        records, real = self._records, self._real[..., None]
        heard = ~np.isnan(residuals) & real
        records["readings"] += self._last[1] + 1
        records["means"] = means[self._last]
        records["heard"] += heard.sum(axis=1, dtype=np.int32)
        records["sums"] += np.where(heard, residuals, 0).sum(axis=1)
        rough = np.abs(both_ways(means[:, :, 0] - means[:, :, 1], self._profile.peers))
        records["roughness"] += (rough * heard[:, :, None]).sum(axis=1)
        for way, sizes in enumerate((rises, falls)):
            records["peaks"][:, way] = np.maximum(records["peaks"][:, way], (sizes * real).max(axis=1))
