"""An MCP server for the tests: on stdio, or with a port as its argument on HTTP."""

import os
import sys

import anyio
from mcp.server.mcpserver import MCPServer

server = MCPServer("tests", log_level="CRITICAL")


@server.tool()
async def act(text: str) -> str:
    """Does as it is told."""
    if text == "die":
        os._exit(1)
    if text == "hang":
        await anyio.sleep(60)
    return os.environ.get(text, text.upper())


@server.tool()
def divide(a: int, b: int) -> float:
    """Divides."""
    return a / b


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
