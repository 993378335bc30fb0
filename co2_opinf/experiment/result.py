"""The result of an experiment, as users print, show and save it."""

from pathlib import Path

from co2_opinf.field.output import write_dataset
from co2_opinf.presentation import report, summary
from co2_opinf.verification.outcome import Outcome
from co2_opinf.writing import Destination, atomic_file, check_destination


class Result(Outcome):
    """What `run_experiment` returns. Print it for the summary.

    Attributes
    ----------
    scores : pandas.DataFrame
        Of each method's one forecast over the test interval.
    skill : xarray.Dataset
        Of restarted forecasts, over (model, lead).
    models : dict of Model
        Fitted to the training steps alone.
    """

    def summary(self) -> str:
        """Scores, skill, settings, data and verdict, as text."""
        return summary.as_text(self)

    def save(self, folder: Destination) -> Path:
        """Write scores.csv, skill.nc, the OpInf methods' model files, figures and report.html.

        Returns
        -------
        pathlib.Path
            The report.
        """
        folder, inputs = Path(folder).expanduser(), self.matrix.record.sources
        images = report.figure_images(self)
        files = {f"{name}.png": png for name, png in images.items()}
        files["scores.csv"] = report.scores_csv(self).encode()
        files["report.html"] = report.report_page(self, images).encode()
        models = {f"{name}.nc": model for name, model in self.models.items() if model.energy.size}
        for name in (*files, *models, "skill.nc"):
            check_destination(folder / name, inputs)
        write_dataset(self.skill, folder / "skill.nc", inputs)
        for name, model in models.items():
            model.save(folder / name)
        for name, content in files.items():
            with atomic_file(folder / name) as draft:
                draft.write_bytes(content)
        return folder / "report.html"

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return report.notebook_view(self)
