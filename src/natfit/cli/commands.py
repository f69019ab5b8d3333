"""The four commands and their options. Nothing heavy is imported until one of them runs."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Exit, Option, Typer

from natfit import __version__
from natfit.cli.failures import reported
from natfit.cli.options import (
    Costs,
    Data,
    Device,
    Json,
    Model,
    Positive,
    Report,
    Scheduler,
    Threshold,
    column_option,
    takes_hints,
)

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"natfit {__version__}")
        raise Exit


@app.callback()
def natfit(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Fit a probabilistic model to a table, score it honestly, and predict from it.

    \b
    Example:
      natfit fit penguins.csv --target species --out penguins.natfit
      natfit predict penguins.natfit new_penguins.csv
    """


@app.command()
@reported
@takes_hints
def fit(
    data: Data,
    hints: Any,
    target: Annotated[str | None, column_option("The column to predict.")] = None,
    formula: Annotated[
        str | None,
        Option(
            metavar="TEXT", help='A linear model\'s terms, such as "y ~ s(age) + (1 | school)".'
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="MODEL", help="Where to save it. By default, a new file named after DATA."),
    ] = None,
    model: Annotated[
        Literal["auto", "linear", "net"] | None,
        Option(help="A blend (the default), a linear model, or one network."),
    ] = None,
    report: Report = None,
    task: Annotated[
        Literal["classify", "regress"] | None, Option(help="By default, told from the target.")
    ] = None,
    positive: Positive = None,
    threshold: Threshold = None,
    costs: Costs = None,
    loss: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The likelihood: poisson, negative_binomial, gamma, tweedie, student_t, "
            "squared_error, ordinal or auto.",
        ),
    ] = None,
    order: Annotated[
        str | None, Option(metavar="CLASSES", help="Ordered classes, such as low,medium,high.")
    ] = None,
    exposure: Annotated[str | None, column_option("The mean is in proportion to it.")] = None,
    offset: Annotated[str | None, column_option("Add it to the model's raw output.")] = None,
    drop: Annotated[list[str] | None, column_option("Leave out. Repeat, or list: a,b.")] = None,
    categorical: Annotated[list[str] | None, column_option("Read as text levels.")] = None,
    text: Annotated[list[str] | None, column_option("Read as free text, word by word.")] = None,
    numeric: Annotated[
        list[str] | None, column_option("Read as numbers, words as gaps, even if it is an ID.")
    ] = None,
    weight: Annotated[str | None, column_option("Each row's relative weight.")] = None,
    count: Annotated[str | None, column_option("How many times each row occurred.")] = None,
    group: Annotated[str | None, column_option("Hold out whole groups, such as patients.")] = None,
    time: Annotated[str | None, column_option("Hold out the latest rows.")] = None,
    optimizer: Annotated[
        str | None,
        Option(metavar="NAME", help="natural_gradient, conjugate_gradient or momentum."),
    ] = None,
    hidden: Annotated[
        str | None, Option(metavar="SIZES", help="A network's hidden layers, such as 128,64.")
    ] = None,
    weight_decay: Annotated[
        str | None,
        Option(metavar="NUMBER", help="The prior's precision, 'evidence' or 'relevance'."),
    ] = None,
    covariance: Annotated[
        Literal["auto", "model", "robust"] | None,
        Option(help="A linear model's standard errors: its own, or robust ones."),
    ] = None,
    device: Device = None,
    scheduler: Scheduler = None,
    memory: Annotated[
        float | None, Option(metavar="GB", min=0, help="Stream a table that would take more.")
    ] = None,
    time_budget: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="How long the blend may train.")
    ] = None,
    store_rows: Annotated[
        bool, Option("--store-rows", help="Let the model keep training rows, where that helps.")
    ] = False,
    seed: Annotated[int, Option(metavar="NUMBER", min=0, help="For splits and weights.")] = 0,
    as_json: Json = False,
) -> None:
    """Train a model, and score it on rows that were held out.

    \b
    Example:
      natfit fit penguins.csv --target species --report penguins.html
    """
    from natfit.cli import fitting
    from natfit.cli.cluster import open_examples
    from natfit.cli.deciding import Choice
    from natfit.cli.formulas import right_side, roles_under
    from natfit.cli.settings import likelihood_from, settings_from, task_for

    if weight is not None and count is not None:
        raise ValueError("pass --weight or --count, not both")
    choice = Choice.typed(positive, threshold, costs)
    likelihood = likelihood_from(loss, order, exposure)
    roles = roles_under(
        formula,
        target,
        task=task or task_for(likelihood, exposure),
        drop=tuple(drop or ()),
        categorical=tuple(categorical or ()),
        text=tuple(text or ()),
        numeric=tuple(numeric or ()),
        weight=weight or count,
        group=group,
        time=time,
        exposure=exposure,
        offset=offset,
    )
    settings = settings_from(
        model,
        formula=formula and right_side(formula),
        loss=likelihood,
        optimizer=optimizer,
        hidden=hidden,
        weight_decay=weight_decay,
        covariance=covariance,
        device=device,
        time_budget=time_budget,
        store_rows=store_rows or None,
        random_state=seed,
        weight_kind=count and "frequency",
    )
    source = open_examples(data, hints, roles, scheduler, memory and memory * 1e9)
    fitting.fit(data, source, settings, formula, choice, out, report, as_json)


@app.command()
@reported
@takes_hints
def predict(
    model: Model,
    data: Data,
    hints: Any,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .csv or .parquet file. By default, standard output."),
    ] = None,
    keep: Annotated[list[str] | None, column_option("Copy over. Repeat, or list: a,b.")] = None,
    positive: Positive = None,
    threshold: Threshold = None,
    costs: Costs = None,
    level: Annotated[
        float, Option(metavar="SHARE", help="How sure a regression's interval is.")
    ] = 0.9,
    quantiles: Annotated[
        str | None, Option(metavar="LEVELS", help="A regression's quantiles, such as 0.1,0.5,0.9.")
    ] = None,
    explain: Annotated[
        int, Option(metavar="N", help="Add each row's N leading columns.", show_default=False)
    ] = 0,
    device: Device = None,
    scheduler: Scheduler = None,
) -> None:
    """Predict each row, with probabilities or error bars.

    \b
    Example:
      natfit predict penguins.natfit new_penguins.csv --keep tag --out predictions.csv
    """
    from natfit.cli import predicting
    from natfit.cli.deciding import Choice

    choice = Choice.typed(positive, threshold, costs)
    request = predicting.Request(
        keep or [], level, predicting.levels(quantiles), device or "cpu", choice, explain
    )
    predicting.predict(model, data, hints, out, request, scheduler)


@app.command()
@reported
@takes_hints
def evaluate(
    model: Model,
    data: Data,
    hints: Any,
    report: Report = None,
    target: Annotated[
        str | None, column_option("The true values, if not named as in training.")
    ] = None,
    positive: Positive = None,
    threshold: Threshold = None,
    costs: Costs = None,
    as_json: Json = False,
) -> None:
    """Score a model on a file that holds the true values.

    \b
    Example:
      natfit evaluate penguins.natfit next_season.csv --report next_season.html
    """
    from natfit.cli import evaluating
    from natfit.cli.deciding import Choice

    choice = Choice.typed(positive, threshold, costs)
    evaluating.evaluate(model, data, hints, target, choice, report, as_json)


@app.command()
@reported
def show(model: Model, as_json: Json = False) -> None:
    """Describe a model: its columns, scores and coefficients.

    \b
    Example:
      natfit show penguins.natfit
    """
    from natfit.cli import showing

    showing.show(model, as_json)
