"""One record, in the layouts of instruments, controllers, historians and spreadsheets."""

from datetime import datetime, timedelta

import numpy as np
import pytest

import nncontrol as nc

pytestmark = pytest.mark.filterwarnings("error")
K = range(50)
U = [(0.0, 12.5, 3.25)[k // 7 % 3] for k in K]
Y = [round(998 + 5 * np.sin(k / 5).item(), 3) for k in K]
START = datetime(2026, 3, 1, 23, 59, 10)


def log(head, line, *names, tail="", comma=False, encoding="utf-8", **options):
    """A file of samples 2 s apart, and the arguments that read it."""
    fields = (
        {"k": k, "t": 2.0 * k, "ms": 2000 * k + 13, "at": START + timedelta(seconds=2 * k)}
        for k in K
    )
    body = "".join(line.format(u=U[x["k"]], y=Y[x["k"]], **x) + "\r\n" for x in fields)
    body = body.replace(".", ",").replace("·", ".") if comma else body
    arguments = dict(zip(("inputs", "outputs", "time"), names, strict=False)) | options
    return (head + body + tail).encode(encoding), arguments


LVM = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nDate\t2026/03/01\nTime\t23:59:10.12\n"
    "***End_of_Header***\t\n\t\nChannels\t2\t\t\nSamples\t50\t50\t\nDate\t2026/03/01\t2026/03/01\t\n"
    "Y_Unit_Label\tVolts\tVolts\t\nX_Dimension\tTime\tTime\t\nX0\t0.0E+0\t0.0E+0\t\n"
    "Delta_X\t2.000000\t2.000000\t\n***End_of_Header***\t\t\t\nX_Value\tPump\tLevel\tComment\n"
)
RIGOL = "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-1.000000e-03,2.000000e+00\n"
LOGS = {
    "scope without times": log(
        "CH1,CH2,Start,Increment,\nVolt,Volt,-1e-3,2e0\n", "{u:e},{y:e},", "CH1", "CH2"
    ),
    "scope without times, by position": log(
        "CH1,CH2,Start,Increment,\nVolt,Volt,-1e-3,2e0\n", "{u},{y},", 0, 1, dt=2
    ),
    "scope with a counter": log(RIGOL, "{k},{u:e},{y:e},", "CH1", "CH2", "X"),
    "scope with a counter, by position": log(RIGOL, "{k},{u:e},{y:e},", 1, 2, 0),
    "scope with the step in its header": log(
        "CH1(V),CH2(V),t0 = -1e-3s, tInc = 2e+00,\n", "{u:e},{y:e},,", "CH1", "CH2"
    ),
    "scope with numbered channels": log(
        "x-axis,1,2\nsecond,Volt,Volt\n", "{t:+E},{u:+E},{y:+E}", "1", "2", "x-axis"
    ),
    "scope with numbered channels, by position": log(
        "x-axis,1,2\nms,Volt,Volt\n", "{ms},{u:+E},{y:+E}", 1, 2, 0
    ),
    "scope with settings": log(
        "Model,MSO54\nHorizontal Units,s\nSample Interval,2\nRecord Length,50\n"
        "Vertical Scale,1,2\n,,\nLabel,,\nTIME,CH1,CH2\n",
        "{t:e},{u},{y}",
        "CH1",
        "CH2",
        "TIME",
    ),
    "scope with a gap under its units": log(
        "Time;Channel A;Channel B\n(ms);(V);(mV)\n\n",
        "{ms:.8f};{u:.8f};{y:.8f}",
        "channel a",
        "channel b",
        "time",
        comma=True,
    ),
    "LabVIEW": log(LVM, "{t:f}\t{u:f}\t{y:f}", "Pump", "Level", "X_Value"),
    "LabVIEW by position": log(LVM, "{t:f}\t{u:f}\t{y:f}", 1, 2, 0, comma=True),
    "LabVIEW without times": log(LVM, "\t{u:f}\t{y:f}", "Pump", "Level", dt=2),
    "LabVIEW chart": log(
        "Time - Plot 0\tAmplitude - Plot 0\tTime - Plot 1\tAmplitude - Plot 1\n",
        "{t}\t{u}\t{t}\t{y}",
        1,
        3,
        "Time - Plot 0",
    ),
    "serial monitor": log(
        "ets Jun  8 2016 00:22:57\nrst:0x1 (POWERON_RESET),boot:0x13\nmillis,pwm,temp\n",
        "{ms},{u},{y}",
        "pwm",
        "temp",
        "millis",
    ),
    "serial monitor with stamps": log(
        "23:59:09.120 -> pwm,temp\n", "{at:%H:%M:%S}.120 -> {u},{y}", "pwm", "temp", 0
    ),
    "serial monitor with stamps and spaces": log("", "{at:%H:%M:%S}.120 -> {u} {y}", 1, 2, 0),
    "serial monitor with words": log(
        "Ready\n", "t= {ms} pwm= {u} temp= {y}", 3, 5, 1, time_unit="ms"
    ),
    "terminal log": log(
        "=~=~=~= PuTTY log 2026.03.01 23:59:10 =~=~=~=\nt_ms\tu\ty\n",
        "{ms}\t{u}\t{y}",
        "u",
        "y",
        "t",
    ),
    "percent comments": log(
        "% Run 3, gain 2.5\n% 50 3 0.5\n% 1, 2, 3\n", "{t} {u} {y}", 1, 2, 0, tail="% 1 2 3\n"
    ),
    "percent comments over commas": log("%1,2,3\n% dt = 2\n", "{t},{u},{y}", 1, 2, 0),
    "hash comments": log(
        "#1 2 3\n# pump and level against time\n# time pump level\n",
        "{t} {u} {y}",
        "pump",
        "level",
        "time",
        tail="#end 1 2\n",
    ),
    "simulator table": log(
        "% Model: tank.mph\n% Nodes: 50\n% Time (ms)    Pump (V)    Level (mm)\n",
        "{ms:<12}{u:<12}{y}",
        "pump",
        "level",
        "time",
    ),
    "aligned, with units": log(
        "Time [ms]  Pump [V]  Level [mm]\n---------  --------  ----------\n",
        "{ms:9} {u:9} {y:9}",
        "pump",
        "level",
        "time",
    ),
    "aligned, date and time": log(
        "date time pump level\n", "{at:%Y-%m-%d %H:%M:%S} {u} {y}", "pump", "level", "time"
    ),
    "aligned, one stamp": log(
        "stamp pump level\n", "{at:%m/%d/%Y %I:%M:%S %p} {u} {y}", "pump", "level", "stamp"
    ),
    "weather logger": log(
        '"TOA5","Site","CR1000","1234","Std.32","CPU:a.CR1","567","Fast"\n'
        '"TIMESTAMP","RECORD","Pump","Level"\n"TS","RN","V","mm"\n"","","Smp","Avg"\n',
        '"{at}",{k},{u},{y}',
        "Pump",
        "Level",
        "TIMESTAMP",
    ),
    "pocket logger": log(
        '"Plot Title: 2048"\n'
        '"#","Date Time, GMT+01:00","Volt, V (LGR S/N: 2048)","Temp, °F (LGR S/N: 2048)","Stopped"\n',
        "{k},{at:%m/%d/%y %I:%M:%S %p},{u},{y},",
        2,
        3,
        1,
    ),
    "scanning multimeter": log(
        "Name:,Data\nTotal Channels:,2\nChannel,Name,Function,Range\n101,Pump,DC,10\n102,Level,DC,10\n"
        "Scan,Time,101 <Pump> (VDC),Alarm 101,102 <Level> (VDC),Alarm 102\n",
        "{k},{at:%m/%d/%Y %H:%M:%S}:120,{u},0,{y},0",
        "101 <Pump>",
        "102 <Level>",
        "Time",
        encoding="utf-16",
    ),
    "recorder with signs": log(
        'Number,Date&Time,ms,CH1,CH2,Alarm\nNO.,Time,ms,"V","degC",A1\n',
        "{k},{at:%Y/%m/%d %H:%M:%S},0,+ {u},+{y},LL",
        "CH1",
        "CH2",
        "Date&Time",
    ),
    "PLC data log": log(
        "SeqNo,Date,UTC Time,Pump,Level\n",
        "{k:6},{at:%m/%d/%Y},{at:%H:%M:%S}.000,{u:14E},{y:14E}",
        "Pump",
        "Level",
        "UTC Time",
        tail="//END\n",
    ),
    "PLC trace": log(
        'Trace,X(ms),"DB1".pump[REAL],"DB1".level[REAL]\n', "{k},{ms},{u},{y}", 2, 3, "X"
    ),
    "PLC with types": log(
        "[LOGGING],RD81,2\nDATETIME[YYYY/MM/DD hh:mm:ss],FLOAT[DEC.3],FLOAT[DEC.3]\nTIME,D0,D2\n",
        "{at:%Y/%m/%d %H:%M:%S},{u},{y}",
        "D0",
        "D2",
        "TIME",
    ),
    "PLC durations": log("t;u;y\n", "T#{ms}ms;{u};{y}", "u", "y", "t"),
    "SCADA trend": log(
        '"Pump Time";"Pump ValueY";"Level Time";"Level ValueY"\n',
        "{at:%d·%m·%Y %H:%M:%S};{u};{at:%d·%m·%Y %H:%M:%S};{y}",
        1,
        3,
        0,
        comma=True,
        encoding="utf-16",
    ),
    "historian with quality": log(
        "Timestamp,FIC101.OP,Quality,LI102.PV,Quality\n,Pump output,,Tank 2 level,\n,%,,mm,\n",
        "{at:%d-%b-%y %H:%M:%S},{u},Good,{y},Good",
        "FIC101.OP",
        "LI102.PV",
        "Timestamp",
    ),
    "dashboard with units in cells": log(
        'sep=,\n"Time","pump","level"\n', "{at},{u}%,{y} °C", "pump", "level", "time"
    ),
    "time-series database": log(
        "#datatype,string,long,double,double\n,result,time,pump,level\n",
        ",_result,1772409{ms:06}000000,{u},{y}",
        "pump",
        "level",
        "time",
    ),
    "SQL client": log(
        " time | pump | level\n------+------+------\n",
        " {at}+01 | {u} | {y}",
        "pump",
        "level",
        "time",
    ),
    "Markdown": log("| t | u | y |\n|---|---|---|\n", "| {t} | {u} | {y} |", "u", "y", "t"),
    "frame with numbered columns": log(",0,1\n", "{k},{u},{y}", 1, 2, dt=2),
    "Excel, American": log(
        "Time,Pump,Level\n", '{at:%m/%d/%Y %I:%M:%S %p},{u},"{y:,}"', "pump", "level", "time"
    ),
    "Excel, French": log(
        "Durée (s);Débit;Température\n",
        "{t};{u};{y}",
        "débit",
        "température",
        "durée",
        comma=True,
        encoding="cp1252",
    ),
    "Excel, Swiss": log("Zeit [ms];u;y\n", "{ms:_};{u};{y:_}", "u", "y", "zeit"),
    "Excel, Russian": log(
        "Время, мс;Поток;Уровень\n",
        "{ms};{u};{y}",
        "поток",
        "уровень",
        "время",
        comma=True,
        encoding="utf-8-sig",
    ),
    "Excel, Japanese": log(
        "時刻,入力,出力\n", "{at:%Y/%m/%d %H:%M:%S},{u},{y}", "入力", "出力", "時刻"
    ),
    "Excel, Finnish": log(
        "Aika;u;y\n", "{at:%d·%m·%Y %H·%M·%S};{u};{y}", "u", "y", "aika", comma=True
    ),
    "wide characters": log("Time \uff08ms\uff09,u,y\n", "{ms},{u},{y}", "u", "y", "time"),
    "columns in a comment": log("% Columns: time [ms], pump, level\n", "{ms} {u} {y}", 1, 2, 0),
    "settings with units": log(
        "Sample time (ms),2000\nTime in min,5\nt,u,y\n", "{t},{u},{y}", "u", "y", "t"
    ),
    "descriptions": log(
        "t,u,y\nSince the run began,Pump voltage,Tank level\n", "{t},{u},{y}", "u", "y", "t"
    ),
    "units out of line": log("u y t\n% K ms\n", "{u} {y} {ms}", "u", "y", "t"),
    "units above names": log("ms,V,mm\nt,u,y\n", "{ms},{u},{y}", "u", "y", "t"),
    "ranges under units": log("t,u,y\nms,0-10V,1/min\n", "{ms},{u},{y}", "u", "y", "t"),
}
LOGS["Excel, Swiss"] = LOGS["Excel, Swiss"][0].replace(b"_", b"'"), LOGS["Excel, Swiss"][1]
REFUSED = {
    "header has 5 words over 3 columns": log(
        "time pump speed tank level\n", "{t} {u} {y}", "pump", "level", "time"
    ),
    "row 52 lacks a field": log(
        "t u y\n", "{t} {u} {y}", "u", "y", dt=2, tail="100     998\n102 1 998\n"
    ),
    "row 51 has more fields": log(
        "", "{t},{u},{y}", 1, 2, dt=2, tail="100,1,9102,1,998\n104,1,998\n"
    ),
    "nothing but a number in each cell": log("", "pwm:{u},temp:{y}", 0, 1, dt=2),
    "X_Value is missing in row 17": log(LVM, "\t{u}\t{y}", "Pump", "Level", "X_Value"),
    "time repeats in row 3": log("time,u,y\n", "{at:%d/%m/%Y %H:%M},{u},{y}", "u", "y", "time"),
    "byte-order mark": log("t,u,y\n", "{t},{u},{y}", "u", "y", "t", encoding="utf-16-le"),
    "no column 'y'": log("t,u,y_min\n", "{t},{u},{y}", "u", "y", "t"),
    "row 52 .* split the file": log(
        "t,u,y\n", "{t},{u},{y}", "u", "y", dt=2, tail="t,y,u\n" + "100,998,1\n" * 20
    ),
    "give the column of times": log("t,u,y\n", "{t},{u},{y}", "u", "y"),
}


@pytest.mark.parametrize("name", LOGS)
def test_the_record_is_read(name, tmp_path):
    data, arguments = LOGS[name]
    (tmp_path / "log").write_bytes(data)
    record = nc.read(tmp_path / "log", **arguments)
    assert record.dt == 2
    np.testing.assert_array_equal([record.u[0], record.y[0]], [U, Y])


@pytest.mark.parametrize("message", REFUSED)
def test_the_cause_is_named(message, tmp_path):
    data, arguments = REFUSED[message]
    (tmp_path / "log").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        nc.read(tmp_path / "log", **arguments)


def test_settings_beside_the_first_samples(tmp_path):
    settings = ["Record Length,5e1", "Sample Interval,2", ",", "Source,CH1", "Maximum,3"] + [
        ","
    ] * 45
    (tmp_path / "log").write_text("".join(f"{settings[k]},,{2 * k},{Y[k]},\n" for k in K))
    record = nc.read(tmp_path / "log", outputs=4, time=3)
    np.testing.assert_array_equal([record.time, record.y[0]], [2 * np.array(K), Y])


def test_a_few_greek_letters_in_a_long_file(tmp_path):
    rows = "".join(f"{k}\t{k % 7}\t{k / 8}\n" for k in range(5000))
    (tmp_path / "log").write_text("t\tΔp\tω\n" + rows, "utf-8")
    assert nc.read(tmp_path / "log", "Δp", "ω", time="t").y[0, -1] == 4999 / 8
