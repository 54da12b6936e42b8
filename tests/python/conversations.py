"""Conversations of the shapes that chat templates are written for."""


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def called(name, arguments, number=1):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def result(name, content, number=1):
    return said("tool", content, name=name, tool_call_id=f"call0000{number}")


def tool(name, description, properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


WEATHER = tool(
    "get_weather",
    "The weather in a city, in °C. It's <b>live</b>.",
    {
        "city": {"type": "string", "description": 'A name, such as "Zürich"'},
        "unit": {"type": "string", "description": "Unit", "enum": ["C", "F"], "default": "C"},
        "days": {"type": "integer", "description": "Ahead", "minimum": 0, "maximum": 1e3},
    },
)
SEARCH = tool(
    "search",
    "Searches.\nAll of it.",
    {
        "words": {"type": "array", "description": "Any", "items": {"type": "string"}},
        "filter": {
            "type": "object",
            "description": "Narrows it",
            "properties": {"safe": {"type": "boolean"}, "age": {"type": ["number", "null"]}},
        },
        "page": {"description": "Which", "anyOf": [{"type": "integer"}, {"type": "string"}]},
    },
)

SYSTEM = said("system", "Be brief.\n")
QUESTION = said("user", " What's the weather in 東京? 🙂\n")
TURNS = [QUESTION, said("assistant", "Sunny, 21 °C. "), said("user", "And\ttomorrow?")]
THOUGHT = "\nThey want rain.\n"
ASKS_WEATHER = called("get_weather", {"city": "東京", "days": 2})
ASKS_SEARCH = called("search", {"words": ["a", 'b"'], "filter": {"safe": True, "age": None}}, 2)
FORECAST = result("get_weather", '{"c": 21.5}')
CALL = [QUESTION, said("assistant", "", tool_calls=[ASKS_WEATHER]), FORECAST]
TO_TRANSLATE = {"type": "text", "source_lang_code": "de_DE", "target_lang_code": "en", "text": "Ja"}


def with_answer(answer):
    return [SYSTEM, QUESTION, answer, TURNS[2]]


def with_call(**answer):
    return [QUESTION, {"role": "assistant", **answer}, FORECAST]


ALL = {
    "one question": {"messages": [QUESTION]},
    "a system message": {"messages": [SYSTEM, QUESTION]},
    "several turns": {"messages": TURNS},
    "turns after a system message": {"messages": [SYSTEM, *TURNS]},
    "a developer": {"messages": [said("developer", "Rhyme."), QUESTION]},
    "two questions": {"messages": [QUESTION, TURNS[2], SYSTEM]},
    "empty texts": {"messages": [said("system", ""), said("user", "")]},
    "no generation prompt": {"messages": TURNS[:2], "arguments": {"add_generation_prompt": False}},
    "reasoning in tags": {
        "messages": with_answer(said("assistant", f"<think>{THOUGHT}</think>\n\nSunny."))
    },
    "reasoning apart": {
        "messages": with_answer(
            said("assistant", "Sunny.", reasoning_content=THOUGHT, thinking=THOUGHT)
        )
    },
    "thinking on": {
        "messages": TURNS,
        "arguments": {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"},
    },
    "thinking off": {
        "messages": [SYSTEM, *TURNS],
        "arguments": {"enable_thinking": False, "thinking": False, "thinking_budget": 0},
    },
    "documents": {
        "messages": [QUESTION],
        "arguments": {"documents": [{"doc_id": 1, "title": "Tokyo", "text": "It is sunny."}]},
    },
    "no tools": {"messages": [QUESTION], "tools": []},
    "a tool": {"messages": [QUESTION], "tools": [WEATHER]},
    "bare tools": {"messages": [QUESTION], "tools": [WEATHER["function"]]},
    "tools and a system message": {"messages": [SYSTEM, QUESTION], "tools": [WEATHER, SEARCH]},
    "a call": {"messages": CALL, "tools": [WEATHER]},
    "a turn after a call": {"messages": [SYSTEM, *CALL, *TURNS[1:]], "tools": [WEATHER]},
    "two calls": {
        "messages": [
            *with_call(
                content="Wait.", reasoning_content=THOUGHT, tool_calls=[ASKS_WEATHER, ASKS_SEARCH]
            ),
            result("search", "Nothing.", 2),
        ],
        "tools": [WEATHER, SEARCH],
    },
    "no content": {"messages": with_call(tool_calls=[ASKS_SEARCH]), "tools": [SEARCH]},
    "null content": {
        "messages": with_call(content=None, tool_calls=[ASKS_WEATHER]),
        "tools": [WEATHER],
    },
    "a translation": {"messages": [said("user", [TO_TRANSLATE])]},
    "functions as an argument": {
        "messages": with_call(content="", tool_calls=[called("get_weather", "{}")]),
        "arguments": {"functions": "[get_weather]", "datetime": "Noon"},
    },
    "arguments as a string": {
        "messages": with_call(content="", tool_calls=[called("get_weather", '{"city": "東京"}')]),
        "tools": [WEATHER],
    },
    "text parts": {
        "messages": [
            said(each["role"], [{"type": "text", "text": each["content"]}] * 2)
            for each in (SYSTEM, *TURNS)
        ]
    },
    "an answer to go on with": {
        "messages": TURNS[:2],
        "arguments": {"continue_final_message": True, "add_generation_prompt": False},
    },
}


def applied(tokenizer, conversation, **options):
    """By transformers' tokenizer."""
    arguments = {"add_generation_prompt": True} | conversation.get("arguments", {}) | options
    return tokenizer.apply_chat_template(
        conversation["messages"], conversation.get("tools"), return_dict=False, **arguments
    )
