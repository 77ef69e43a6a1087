import json

import pytest

from cotlen.jobs.sampling import SampleJob
from cotlen.sampling import Decoding, Machinery, Sampling


@pytest.mark.parametrize(
    ("override", "is_dropped"),
    [
        ({"response": "", "finish_reason": "stop"}, False),
        ({"response": "", "finish_reason": None, "tokens": None}, True),
        ({"finish_reason": "content_filter"}, True),
        ({"response": "", "finish_reason": "length"}, False),
        ({"response": "", "finish_reason": "max_tokens"}, False),
        ({"response": "", "reasoning_content": "Add the numbers."}, False),
    ],
)
def test_responses_stay_in_their_rows_when_a_request_fails(override, is_dropped, tiny_llm):
    sampling = Sampling(tiny_llm, "sum-2", questions=2, samples=10, decoding=Decoding(max_tokens=2))
    job = SampleJob("tiny", sampling, Machinery("transformers"))
    job.execute(lambda _: None)
    rows = [json.loads(line) for line in job.file.read_text().splitlines()]
    rows.sort(key=lambda row: (row["sample"], row["question_id"]), reverse=True)
    for row in rows:
        row.update(response=f"The answer is {row['sample']}.", finish_reason="stop")
        if (row["question_id"], row["sample"]) == ("1", 3):
            row.update(override)
    job.file.write_text("".join(json.dumps(row) + "\n" for row in rows))

    table = job.read_table()
    expected = {
        (question, str(index), f"The answer is {index}.") for question in ("1", "2") for index in range(10)
    }
    expected.remove(("1", "3", "The answer is 3."))
    if not is_dropped:
        expected.add(("1", None, ""))
    assert len(table) == (19 if is_dropped else 20)
    assert set(table.drop_nulls("chain").select("question", "answer", "chain").rows()) == expected
