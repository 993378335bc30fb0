"""The result of an experiment, as users print, show and save it."""

from functools import partial
from pathlib import Path

from co2_opinf.field.output import write_dataset
from co2_opinf.presentation import report, summary
from co2_opinf.verification.outcome import Outcome
from co2_opinf.writing import Content, Destination, write_report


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

        An earlier result in `folder` is replaced. If a file of anyone else's is in the way,
        nothing is written.

        Returns
        -------
        pathlib.Path
            The report.
        """
        images = report.figure_images(self)
        files: dict[str, Content] = {f"{name}.png": png for name, png in images.items()}
        files["scores.csv"] = report.scores_csv(self).encode()
        files["skill.nc"] = partial(write_dataset, self.skill, inputs=())
        for name, model in self.models.items():
            if model.energy.size:
                files[f"{name}.nc"] = model.save
        page = report.report_page(self, images)
        return write_report(folder, page, files, self.matrix.record.sources)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return report.notebook_view(self)
