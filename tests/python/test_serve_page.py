"""The server's page, in headless Chromium. TENON_TEST_SCREENSHOT names a file for its picture."""

import os
import re

import pytest
from programs import installed
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from servers import GREETING, serving, until, with_second_device

OPTIONS = (
    "--headless=new",
    "--no-sandbox",  # it cannot run as root otherwise
    "--window-size=1100,640",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = installed("chromium")
    for option in OPTIONS:
        options.add_argument(option)
    with webdriver.Chrome(options, webdriver.ChromeService(installed("chromedriver"))) as driver:
        driver.implicitly_wait(60)
        yield driver


def find(browser, selector):
    return browser.find_element("css selector", selector)


def content(browser, selector):
    return find(browser, selector).get_property("textContent")


def say(browser, text):
    until(find(browser, "#send").is_enabled)
    find(browser, "#prompt").send_keys(text, Keys.ENTER)


def test_it_chats_shows_its_speed_and_moves_the_model(browser, scripted):
    thinks = ("--argument", "enable_thinking=true")
    with serving(scripted, *thinks, device="cpu", **with_second_device()) as server:
        browser.get(server.url)
        assert find(browser, ".device :checked").get_property("value") == "cpu:0"
        for device, prompt in (("cpu:0", "<b>Hi</b>"), ("failing:0", "Again")):
            find(browser, f".device [value='{device}']").click()
            find(browser, "#devices:enabled")  # it waits until the move is over
            assert server.ask("/health")["device"] == device
            say(browser, prompt)
            until(lambda: "6 tokens" in content(browser, ".assistant:last-child .speed"))
            speed = content(browser, ".assistant:last-child .speed")
            assert re.fullmatch(rf"([\d.]+ tokens a second · )?6 tokens · .* ms · {device}", speed)
            until(find(browser, "#send").is_displayed)
        shown = [content(browser, each) for each in ("#model", ".user", "details p", ".text")]
        assert shown == ["scripted", "<b>Hi</b>", "Hmm", GREETING]
        assert browser.execute_script("return document.querySelector('#turns b, img')") is None
        assert server.metrics()["responses_total /v1/chat/completions 200"] == 2
        fetched = browser.execute_script("return performance.getEntriesByType('resource')")
        assert all(each["name"].startswith(server.url) for each in fetched)
        assert browser.get_log("browser") == []
        if picture := os.environ.get("TENON_TEST_SCREENSHOT"):
            browser.save_screenshot(picture)

        say(browser, "show")
        assert '"content": "Again"' in content(browser, ".assistant .error")


def test_it_asks_for_the_key_and_stops_an_answer(browser, scripted):
    endless = ("--regex", "[a-z]{100}[a-z]*", "--logit-bias", "256=-100")
    with serving(scripted, "--api-key", "sesame", "--context-length", 1 << 17, *endless) as server:
        browser.get(server.url)
        until(find(browser, "#key").is_displayed)
        find(browser, "#key").send_keys("wrong", Keys.ENTER)
        until(lambda: "is wrong" in content(browser, "#status"))
        find(browser, "#key").clear()
        find(browser, "#key").send_keys("sesame", Keys.ENTER)
        say(browser, "Hi")
        until(lambda: "tokens a second" in content(browser, ".speed"))
        find(browser, "#stop").click()
        until(find(browser, "#send").is_displayed)
        key = {"Authorization": "Bearer sesame"}
        until(lambda: b'"cancelled"} 1' in server.request("/metrics", **key).body)
