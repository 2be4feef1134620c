"""The baseline of W1: a FastAPI route that does nothing, on the same Uvicorn as ours."""

from fastapi import FastAPI

app = FastAPI()


@app.post("/empty")
async def empty():
    return {}
