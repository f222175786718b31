"""Live conversations on OpenAI's SDK alone: an asyncio loop with no store, retry or costing."""

import asyncio
import json
import sys

import openai

url, width, conversations, turns = json.loads(sys.argv[1])


async def converse(client, room, number):
    said = []
    for turn in range(turns):
        said.append({"role": "user", "content": f"Write part {turn} of story {number}."})
        async with room:
            reply = await client.chat.completions.create(model="small", messages=said, max_tokens=300)
        said.append({"role": "assistant", "content": reply.choices[0].message.content})
    return said


async def main():
    room = asyncio.Semaphore(width)
    async with openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0) as client:
        await asyncio.gather(*(converse(client, room, number) for number in range(conversations)))


asyncio.run(main())
