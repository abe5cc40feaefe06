"""The `touchgym tactile` command."""

from pathlib import Path


def run_tactile_calibrate_command(
    photos: Path,
    /,
    out: Path,
    width: float,
    ball_diameter: float,
    table: Path | None = None,
    blank: Path | None = None,
    columns: tuple[str, ...] = (),
) -> None:
    """Fit a GelSight calibration file to images of a pressed ball.

    Args:
        photos: A directory with one image for each press.
        out: The directory for sensor.json and check.png.
        width: The width of gel in an image, in metres; about 0.0203 for a GelSight Mini.
        ball_diameter: The diameter of the ball, in metres.
        table: A CSV file with the columns file, x, y and radius, in pixels. By default the one among the
            images; without any, the presses are detected.
        blank: The image of the untouched gel, as a path or a name in the directory. By default the one named
            blank or background.
        columns: The table's own titles for those columns, as in `file=frame x=u y=v`.
    """
    from touchgym.tactile.calibrate import calibrate_sensor

    titles = _parse_column_titles(columns)
    report = calibrate_sensor(
        photos, out, width=width, ball_diameter=ball_diameter, table=table, blank=blank, columns=titles
    )
    print(
        f"{report['presses']} presses used, {len(report['rejected'])} rejected; colour error on held-out ones "
        f"{report['held_out_error']} of 255, against {report['blank_error']} for the blank image\n"
        f"wrote {out / 'sensor.json'}; look at {out / 'check.png'}"
    )


def _parse_column_titles(arguments: tuple[str, ...]) -> dict[str, str]:
    titles = {}
    for argument in arguments:
        name, _, title = argument.partition("=")
        if not title or name in titles:
            raise ValueError(f"--columns takes NAME=TITLE once for each column, as in x=u y=v, not {argument!r}")
        titles[name] = title
    return titles
