"""How far a bundle looks ahead, and where its health changes, unless the user says."""

from ruld.errors import UserError

CAP_SHARE = 0.6  # of the median life; 125 is about this of C-MAPSS's
SHORTEST_CAP = 5.0
DEGRADING_SHARE, CRITICAL_SHARE = 0.64, 0.24  # of the cap: 80 and 30 of 125
HORIZON_SHARES = (0.08, 0.24, 0.8)  # of the cap: 10, 30 and 100 cycles of 125


def usual_horizons(cap: float) -> tuple[int, ...]:
    return tuple(sorted({max(1, int(float(f"{share * cap:.2g}"))) for share in HORIZON_SHARES}))


def refuse_disorder(cap: float, degrading: float, critical: float) -> None:
    if not critical < degrading < cap:
        raise UserError(
            f"critical_below ({critical:g}), degrading_below ({degrading:g}) and rul_cap ({cap:g}) "
            "must rise in that order"
        )
