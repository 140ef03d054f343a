<?xml version="1.0" encoding="utf-8"?>
<testsuites><testsuite name="pytest" tests="10" failures="0" errors="0" skipped="0" time="0.005">
<testcase classname="tests.test_shop" name="test_nothing_off_nothing" time="0.000"><properties><property name="basis" value="ran"/></properties></testcase>
<testcase classname="tests.test_shop" name="test_other_codes_change_nothing[ELEVEN]" time="0.000"><properties><property name="basis" value="carried"/></properties></testcase>
<testcase classname="tests.test_shop" name="test_other_codes_change_nothing[]" time="0.000"><properties><property name="basis" value="carried"/></properties></testcase>
<testcase classname="tests.test_shop" name="test_shipping[0-495]" time="0.001"><properties><property name="basis" value="carried"/></properties></testcase>
<testcase classname="tests.test_shop" name="test_shipping[4999-495]" time="0.001"><properties><property name="basis" value="carried"/></properties></testcase>
<testcase classname="tests.test_shop" name="test_shipping[5000-0]" time="0.000"><properties><property name="basis" value="carried"/></properties></testcase>
<testcase classname="tests.test_shop" name="test_subtotal[prices0-0]" time="0.001"><properties><property name="basis" value="carried"/></properties></testcase>
<testcase classname="tests.test_shop" name="test_subtotal[prices1-250]" time="0.001"><properties><property name="basis" value="carried"/></properties></testcase>
<testcase classname="tests.test_shop" name="test_subtotal[prices2-449]" time="0.001"><properties><property name="basis" value="carried"/></properties></testcase>
<testcase classname="tests.test_shop" name="test_ten_percent_off" time="0.001"><properties><property name="basis" value="ran"/></properties></testcase>
</testsuite></testsuites>
