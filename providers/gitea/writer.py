"""The one write that a permit allows."""

import msgspec

from onceward.fsm.attempts import Answer, Permit
from onceward.providers.gitea import answers
from onceward.providers.gitea.model import Native
from onceward.providers.ports import NoResponse, Response, Transport

# What each refusal usually means. The server's own words are left out, because they can quote what was submitted.
REFUSALS = {
    400: "The request was malformed.",
    401: "The token is wrong, expired or revoked.",
    403: "This account may not make this change.",
    404: "The target, or something that the request names, is not there.",
    409: "The change conflicts with what is there.",
    413: "The text is larger than the forge or its proxy accepts.",
    422: "A field has a value that the forge does not accept.",
    423: "The repository is archived.",
    429: "The rate limit was reached.",
}


class Writer:
    def __init__(self, transport: Transport, permit: Permit) -> None:
        self._transport, self._permit = transport, permit

    async def send(self, method: str, path: str, body: object) -> Answer:
        """Make exactly one request. Whatever comes back, only a readback shows what it did."""
        self._permit.redeem()
        try:
            response = await self._transport.request(method, path, body=msgspec.json.encode(body))
        except NoResponse as failure:
            return Answer("uncertain" if failure.sent else "not_sent", f"The forge gave no answer: {failure.cause}.")
        status = response.status
        if _acknowledges(response):
            return Answer("acknowledged", status=status)
        answered = f"The forge answered {answers.status_line(status)}."
        if status not in REFUSALS:
            return Answer("uncertain", f"{answered} That does not show whether the write landed.", status)
        scope = answers.required_scope(response)
        meaning = answers.scope_missing(scope).message if scope else REFUSALS[status]
        return Answer("refused", f"{answered} {meaning}", status, answers.retry_after_s(response))


def _acknowledges(response: Response) -> bool:
    """Gitea answers a write with the object. A login page also says 200, and an edit that found no comment 204."""
    try:
        return response.status in (200, 201) and "id" in msgspec.json.decode(response.body, type=Native)
    except ValueError, RecursionError:
        return False
