"""The page's addresses. Each passes the same checks of origin and session, and acts only through a `Service`."""

import asyncio
import hmac
import re
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from importlib import resources
from typing import Any, Protocol
from urllib.parse import parse_qs

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from onceward.backend import Decision
from onceward.broker.page import delivery, inbox, origins, sessions
from onceward.broker.page.rendering import render
from onceward.broker.page.sessions import Session
from onceward.callers import Caller
from onceward.engine.engine import Engine
from onceward.engine.service import Service
from onceward.fsm.errors import OncewardError, UsageError
from onceward.operations.request import SETTLE_S
from onceward.results import Result

type Form = dict[str, list[str]]

FORM_BYTES_MAX = 2**20
SIGN_IN_BYTES_MAX = 4096
_ID = "[0-9a-f]{1,64}"
_HOME = "/s/{key:[0-9a-f]{32}}"
_COOKIE = "onceward"
_STATIC = {"page.css": "text/css", "icon.svg": "image/svg+xml"}
_STATUS = {"cross_site": 403, "unknown_id": 404, "no_page": 404, "too_large": 413, "unknown_host": 421}


class Broker(Protocol):
    @property
    def engine(self) -> Engine: ...

    @property
    def public_url(self) -> str | None: ...

    async def authenticate(self, token: str, /) -> Caller: ...

    def service(self, caller: Caller, /) -> Service: ...

    async def carry[T](self, work: Coroutine[Any, Any, T], /) -> T:
        """Do `work` to its end, even if the browser goes away."""


def add_page(app: web.Application, broker: Broker) -> None:
    page = _Page(broker)
    one = "/deliveries/{id:" + _ID + "}"
    routes: list[tuple[Callable[[str, Handler], web.RouteDef], str, Handler]] = [
        (web.get, "/sign-in", page.sign_in_form),
        (web.post, "/sign-in", page.sign_in),
        (web.get, "/", page.to_sign_in),
        (web.get, one, page.to_sign_in),
        (web.post, _HOME + "/sign-out", page.signed_in(page.sign_out)),
        (web.get, _HOME + "/", page.signed_in(page.inbox)),
        (web.get, _HOME + one, page.signed_in(page.delivery)),
        (web.get, _HOME + one + "/{what:diff|commits|dropped|files}", page.signed_in(page.long_list)),
        (web.post, _HOME + one + "/{action:approve|deny|resume|reconcile|supersede|abandon}", page.signed_in(page.act)),
        *((web.get, f"/static/{name}", _static(name, kind)) for name, kind in _STATIC.items()),
    ]
    app.add_routes(route(path, page.guarded(handler)) for route, path, handler in routes)


class _Page:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._public = URL(broker.public_url) if broker.public_url else None
        self._root = self._public.raw_path.rstrip("/") if self._public else ""
        self._secure = self._public is not None and self._public.scheme == "https"
        self._diffs = delivery.Diffs()

    def guarded(self, handler: Handler) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                origins.require_ours(request, self._public)
                response = await handler(request)
            except OncewardError as error:
                status = _STATUS.get(error.code, 400) if isinstance(error, UsageError) else 503
                response = await self._html(request, "problem.html", None, status, notices=[error.message])
            response.headers.update(origins.HEADERS)
            return response

        return handle

    def signed_in(self, handler: Callable[[web.Request, Session], Awaitable[web.Response]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            keys = sessions.Keys(request.match_info["key"], request.cookies.get(_COOKIE, ""))
            if session := await self._broker.engine.journal.read(lambda ledger: sessions.find(ledger, keys)):
                return await handler(request, session)
            return await self.to_sign_in(request)

        return handle

    async def to_sign_in(self, request: web.Request) -> web.Response:
        id = request.match_info.get("id")
        return self._redirect(f"/sign-in?delivery={id}" if id else "/sign-in")

    async def sign_in_form(self, request: web.Request) -> web.Response:
        return await self._html(request, "sign_in.html", None, wanted=_wanted(request))

    async def sign_in(self, request: web.Request) -> web.Response:
        token, wanted = _field(await _form(request, SIGN_IN_BYTES_MAX), "token").strip(), _wanted(request)
        try:
            caller = await self._broker.authenticate(token)
            keys = await self._broker.engine.journal.transact(lambda ledger: sessions.begin(ledger, caller), "write")
        except UsageError as error:
            rejected = "That token is unknown, expired or revoked. Ask the broker's owner for a new one."
            notice = error.message if error.code == "not_permitted" else rejected
            return await self._html(request, "sign_in.html", None, 403, wanted=wanted, notices=[notice])
        home = f"/s/{keys.path}/"
        response = self._redirect(f"{home}deliveries/{wanted}" if wanted else home)
        response.set_cookie(
            _COOKIE,
            keys.cookie,
            path=self._root + home,
            max_age=sessions.SESSION_S,
            httponly=True,
            samesite="Strict",
            secure=self._secure,
        )
        return response

    async def sign_out(self, request: web.Request, session: Session) -> web.Response:
        await _own_form(request, session)
        journal = self._broker.engine.journal
        await self._broker.carry(journal.transact(lambda ledger: ledger.grants.delete(session.record), "durable"))
        response = self._redirect("/sign-in")
        response.del_cookie(_COOKIE, path=f"{self._root}{_home(request)}/", secure=self._secure)
        return response

    async def inbox(self, request: web.Request, session: Session) -> web.Response:
        service, name, before = self._broker.service(session.caller), *map(request.query.get, ("list", "before"))
        if name is None:
            lists = await inbox.overview(service)
        elif name in inbox.LISTS and re.fullmatch(_ID, before or ""):
            lists = [await inbox.listing(service, name, before)]
        else:
            raise _no_page()
        return await self._html(request, "inbox.html", session, lists=lists)

    async def delivery(
        self, request: web.Request, session: Session, notices: Sequence[str] = (), reason: str = ""
    ) -> web.Response:
        found = await delivery.load(self._broker.service(session.caller), request.match_info["id"], self._diffs)
        status = 409 if notices else 200
        return await self._html(
            request, "delivery.html", session, status, delivery=found, notices=notices, reason=reason
        )

    async def long_list(self, request: web.Request, session: Session) -> web.Response:
        number, what = request.query.get("page", "1"), request.match_info["what"]
        service = self._broker.service(session.caller)
        found = await delivery.load(service, request.match_info["id"], self._diffs, what)
        if found.patches_problem:
            raise UsageError("diff_unavailable", f"The diff cannot be shown. {found.patches_problem}")
        pages = await self._broker.engine.clock.compute(lambda: found.pages(what))
        if not re.fullmatch("[1-9][0-9]{0,8}", number) or int(number) > len(pages):
            raise _no_page()
        return await self._html(request, "long_list.html", session, delivery=found, what=what, number=int(number))

    async def act(self, request: web.Request, session: Session) -> web.Response:
        form, id = await _own_form(request, session), request.match_info["id"]
        service, reason = self._broker.service(session.caller), _field(form, "reason").replace("\r\n", "\n").strip()
        actions: dict[str, Callable[[], Coroutine[Any, Any, Result]]] = {
            "approve": partial(_approve, service, id, form),
            "deny": partial(service.deny, id, reason),
            "abandon": partial(service.abandon, id, reason),
            "resume": partial(service.resume, id, SETTLE_S),
            "reconcile": partial(service.reconcile, id, SETTLE_S),
            "supersede": partial(service.supersede, id),
        }
        try:
            result = await self._broker.carry(actions[request.match_info["action"]]())
        except UsageError as error:
            return await self.delivery(request, session, [error.message], reason)
        if result.notices:
            return await self.delivery(request, session, result.notices)
        shown = result.operations[0].delivery if result.operations else id
        return self._redirect(f"{_home(request)}/deliveries/{shown}")

    async def _html(
        self, request: web.Request, template: str, session: Session | None, status: int = 200, **context: object
    ) -> web.Response:
        context = {
            "notices": (),
            "session": session,
            "root": self._root,
            "home": self._root + _home(request),
            **context,
        }
        body = await asyncio.to_thread(render, template, **context)
        return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")

    def _redirect(self, path: str) -> web.Response:
        return web.Response(status=303, headers={"Location": self._root + path})


async def _approve(service: Service, id: str, form: Form) -> Result:
    needs, ticked = delivery.needs(await service.preview(id)), set(form.get("allow", ()))
    # The machines would take a tick on a bare code for all of that code's paths. The page promises one tick for each.
    if missing := needs.keys() - ticked:
        raise UsageError(
            "review_required", f"Tick each finding to allow it: {len(missing)} left. Nothing was approved."
        )
    # A missing digest is an empty one, which matches nothing. `None` would approve whatever is there.
    decision = Decision(allow=tuple(needs.values()), digest=_field(form, "digest"), method="page", settle=SETTLE_S)
    return await service.approve(id, decision)


async def _form(request: web.Request, bytes_max: int) -> Form:
    try:
        body = await request.clone(client_max_size=bytes_max).read()  # The broker's own limit is sized for uploads.
    except web.HTTPRequestEntityTooLarge:
        raise UsageError("too_large", f"This form has at most {bytes_max:,} bytes. Go back and shorten it.") from None
    return await asyncio.to_thread(parse_qs, body.decode(errors="replace"))


async def _own_form(request: web.Request, session: Session) -> Form:
    form = await _form(request, FORM_BYTES_MAX)
    if not hmac.compare_digest(_field(form, "form_token").encode(), session.form_token.encode()):
        raise UsageError("cross_site", "That form is not from this session, so nothing was done. Load the page again.")
    return form


def _field(form: Form, name: str) -> str:
    return form.get(name, [""])[0]


def _home(request: web.Request) -> str:
    """Where the addresses of this request's session begin."""
    return f"/s/{key}" if (key := request.match_info.get("key")) else ""


def _wanted(request: web.Request) -> str | None:
    """Where to go after sign-in. It is only ever an id, so that it cannot lead to another site."""
    id = request.query.get("delivery", "")
    return id if re.fullmatch(_ID, id) else None


def _no_page() -> UsageError:
    return UsageError("no_page", "There is no such page. Start again from the inbox.")


def _static(name: str, content_type: str) -> Handler:
    body = resources.files("onceward.broker.page").joinpath("static", name).read_bytes()

    async def handle(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return handle
