"""The type of a claim. Each study declares its own, and `cotlen.claims` collects them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Claim:
    """A claim, with all the text that the scorecard shows for it.

    A study that tests another's claim lists it too, with `dataclasses.replace` for a `chapter` or `wording` of
    its own.

    Attributes:
        id: The `id` of the findings that test the claim.
        source: Where the paper makes it.
        statement: The claim, in plain words.
        paper: The paper's own result and setting.
        chapter: The notebook that tests it.
        wording: The template that `format_sentence` fills with a finding's estimate.
        short: An experimental claim as a question that "yes" confirms, for summaries.
        measure: The `measure` of the findings that `wording` fits, if claims with this `id` differ in wording.
        correction: The corrected form of a formal statement, shown if the verdict is "corrected".
        listed_after: The chapter whose claims it follows on the scorecard. By default it is listed at `chapter`.
        is_headline: Whether the front page shows the claim.
    """

    id: str
    source: str
    statement: str
    paper: str
    chapter: str
    wording: str
    short: str = ""
    measure: str = ""
    correction: str = ""
    listed_after: str = ""
    is_headline: bool = False
