"""The approval page: what an approver sees and does in a browser. It is rendered here, and has no script."""

from onceward.broker.page.routes import add_page

__all__ = ["add_page"]
