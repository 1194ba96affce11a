"""Files as people save them: each must give its table, or an error that names the key, in every way of reading it."""

import csv
import gzip
import io
import os
import threading
import zipfile
from random import Random

import openpyxl
import pytest

from brewery.connectors.csv import file

PAYMENTS = "Date,Text,Amount\n2031-03-14,rent,-400.5\n2031-03-15,pay,900.25\n"
HEADER, ROWS = PAYMENTS.split("\n", 1)
STOCK = "item,kg\nrye,4\noats,6\nmalt,5\n"
NUMBERED = "column_1,column_2,column_3\n"
FOUR_NUMBERED = "column_1,column_2,column_3,column_4\n"
DETAILS = "D,1001,Ann,10.5\nD,1002,Bob,20.0\nD,1003,Cy,5.0\n"
SALES = "town,item,n\nEly,rye,10\nEly,oats,20\n"
YEARS = "year,births,deaths\n2028,120,80\n2029,131,95\n2030,140,91\n"
LANDS = "land,people,cars\nAlba,121,1500\nEire,70,820\nCymru,40,310\n"
REAIS = "item,valor\nluz,R$ 400.25\ngas,R$ 35.5\n"
WEEKDAYS = "Mon 17 Mar 2031 10:00:01,start,ok\nTue 18 Mar 2031 10:00:09,stop,bad\n"

FOUND = {
    "no header, weekdays": (WEEKDAYS, NUMBERED + WEEKDAYS),
    "no header, Japanese": ("2031年3月14日,家賃,800円\n", NUMBERED + "2031年3月14日,家賃,800円\n"),
    **{
        f"years, then {label!r}": (f"{YEARS}{label},391,266\n", YEARS)
        for label in ("", "-", "YTD", "Whole period", "2028-2030")
    },
    "months, then a year": ("month,n\n2031-01,1200\n2031-02,34\n2031,1234\n", "month,n\n2031-01,1200\n2031-02,34\n"),
    "a net sum with no date": (PAYMENTS + ",Net movement,499.75\n", PAYMENTS),
    "a net sum and a note": (PAYMENTS + "Net,,499.75\n\nSource: the bank\n", PAYMENTS),
    "totals between rules": (PAYMENTS + ",,------\n,,499.75\n,,______\n", PAYMENTS),
    "a rule above totals": (STOCK + "-----,----\nTotal,15\n", STOCK),
    "a rule at the end": (STOCK + "_____,____\n", STOCK),
    "totals in Czech": (STOCK + "Celkem,15\n", STOCK),
    "totals in Korean": (STOCK + "합계,15\n", STOCK),
    "totals in reais": (REAIS + "Total,R$ 435.75\n", REAIS),
    "totals in crowns": ("a,n\nx,-4.5 kr.\ny,21 kr.\nI alt,16.5 kr.\n", "a,n\nx,-4.5 kr.\ny,21 kr.\n"),
    "a file's time": (LANDS + "File Creation Time: 0314203118:01,,\n", LANDS),
    "no header": (ROWS, NUMBERED + ROWS),
    "one payment": ("2031-03-14,rent,-400.5\n", NUMBERED + "2031-03-14,rent,-400.5\n"),
    "no header, amounts": ("Ann,Ely,12.55\nBob,Bath,3.15\n", NUMBERED + "Ann,Ely,12.55\nBob,Bath,3.15\n"),
    "account details": ("Account,12345678\nName,Ann Lee\nBalance,45.1\n\n" + PAYMENTS, PAYMENTS),
    "details, no gap": ("Account,12345678\nName,Ann Lee\n" + PAYMENTS, PAYMENTS),
    "padded details": ("Statement,,\nAccount,12345678,\n,,\nPeriod,March,\n,,\n" + PAYMENTS, PAYMENTS),
    "comments": ("# Logger 7, north\n# Units: EUR\n" + PAYMENTS, PAYMENTS),
    "title, no gap": ("Payments\n" + PAYMENTS, PAYMENTS),
    "title above years": ("People\nIn thousands\n\ntown,2029,2030\nEly,20,21\n", "town,2029,2030\nEly,20,21\n"),
    "title above text": ("Staff\n\nname,town\nAnn,Ely\n", "name,town\nAnn,Ely\n"),
    "padded title above text": ("Staff list,,\nName,Pet,Team\nAnn,cat,red\n", "Name,Pet,Team\nAnn,cat,red\n"),
    "underline": (f"{HEADER}\n----,----,------\n{ROWS}\n(2 rows affected)\n", PAYMENTS),
    "repeated header in capitals": ("name,town\nAnn,Ely\nNAME,TOWN\nBob,Bath\n", "name,town\nAnn,Ely\nBob,Bath\n"),
    "repeated header": (PAYMENTS * 3, PAYMENTS + ROWS * 2),
    "note": (PAYMENTS + "\nAll amounts include tax\nPrinted in Ely\n", PAYMENTS),
    "padded note": (PAYMENTS + ",,\nAll amounts include tax,,\n", PAYMENTS),
    "closing balance": (PAYMENTS + "\nClosing balance,,1234.5\n", PAYMENTS),
    "source": (STOCK + "Source: the mill\n", STOCK),
    "totals": (STOCK + "Total,15\n", STOCK),
    "totals and note": (PAYMENTS + "Summe,,499.75\n\nNote: in euros\n", PAYMENTS),
    "totals after a gap": (STOCK + "\nGrand Total,15\n", STOCK),
    "totals with no label": (STOCK + ",15\n", STOCK),
    "totals with a mean": ("a,n,p\nx,1,2\ny,3,6\nTOTAL,4,4\n", "a,n,p\nx,1,2\ny,3,6\n"),
    "labels with colons": ("Name:,Ann\nBalance:,1.5\nLimit:,2.5\n\n" + PAYMENTS, PAYMENTS),
    "a stamp under totals": (STOCK + "TOTAL,15\n,\nTuesday at ten,\n", STOCK),
    "a last comment": ("t,v\n1,2\n3,4\n# end, ok\n", "t,v\n1,2\n3,4\n"),
    "totals in words": (STOCK + "Total of all grain,15\n", STOCK),
    "all": ("town,a,b,All\nEly,1,2,3\nBath,4,5,9\nAll,5,7,12\n", "town,a,b,All\nEly,1,2,3\nBath,4,5,9\n"),
    "all of a kind": (STOCK + "All grains,15\n", STOCK),
    "record types": (f"H,20310314,ACME,1\n{DETAILS}T,3,,35.5\n", FOUR_NUMBERED + DETAILS),
    "short record types": (f"H,20310314\n{DETAILS}T,00005\n", FOUR_NUMBERED + DETAILS),
    "a header record with names": (f"H,id,name,n\n{DETAILS}T,3\n", f"H,id,name,n\n{DETAILS}"),
    "a trailer record": (f"type,id,name,n\n{DETAILS}TRL,3,0,35.5\n", f"type,id,name,n\n{DETAILS}"),
    "a trailer under dates": (PAYMENTS + "T,2,\n", PAYMENTS),
    "everything": (f"Bank of Ely\n\n{PAYMENTS}Total,,499.75\n\nEnd of report\n", PAYMENTS),
}
KEPT = {
    "long dashes for missing": "name,n\n" + "rye,1\n----,----\n" * 6,
    "an unknown year": YEARS + "Not stated,7,2\n",
    "a provisional year": YEARS + "2031 (p),150,99\n",
    "a pending payment": PAYMENTS + "Pending,tea,-3.5\n",
    "a pending payment like the only other": "day,text,n\n2031-03-14,a,\n2031-03-15,b,12.75\n,c,12.75\n",
    "the greatest comes last": LANDS + "England,900,9000\n",
    "a round sum by chance": "name,n,m\nAnn,10,100\nBob,20,200\nCy,30,300\nDi,60,600\n",
    "codes like currencies": "chart,TOP 10,ALL 5\nrock,4,2\npop,6,3\n",
    "a firm with an address": "firm,town\nShell,London SE1\nEsso,Ely CB7\nTotal,75008 Paris\n",
    "years": "town,2029,2030\nEly,20,21\n",
    "only years": "2029,2030\n20,21\n",
    "years and no rows": "town,2029,2030\n",
    "years above years": "town,2029,2030\nEly,1999,2000\n",
    "percentiles": "n,25%,50%,75%\nA,1.25,2.55,3.15\n",
    "dates": "town,2031-01-01,2031-02-01\nEly,20,21\nBath,3,4\n",
    "months": "Region,Jan 2031,Feb-31,Q1 2031\nEly,20,21,1\n",
    "positions": "0,1,2\n5.5,3,9\n7.5,1,2\n",
    "wavelengths": "sample,400,410,420\nA,0.15,0.25,0.35\n",
    "minutes in uneven steps": "sample,0,5,10,30,60\nA,0.11,0.25,0.44,0.91,1.2\nB,0.105,0.22,0.41,0.88,1.1\n",
    "nothing detected at first": "site,lead,nitrate\nA,n.d.,BDL\nB,7.1,0.4\nC,6.8,0.9\n",
    "days above times": "who,2031-01-01,2031-01-02\nAnn,09:00,10:00\nBob,8:00,8:30\n",
    "decades above like numbers": "town,1990,2000,2010\nEly,1995,2001,2050\nBath,1800,1900,1950\n",
    "one number among names": "id,name,7\n1,rye,5\n2,oats,9\n",
    "an index": ",a,b,c\nx,1,2,3\ny,2000,5,9\n",
    "an index and a year": ",kg\nrye,2000\noats,35\n",
    "all text": "name,town\nAnn,Ely\nBob,Bath\n",
    "one column": "full name\nAnn Lee\nBob de la Mare\n",
    "numbered names": "item name\nitem 1\nitem 2\n",
    "times": "start time\n2031-01-01 10:00:00\n2031-01-01 11:00:00\n",
    "a name that is a value": "name\nAnn\nname\n",
    "a firm named Total": "firm,stations\nShell,40\nEsso,22\nTotal,31\n",
    "totals of each year": "year,sex,n\n2030,f,1\n2030,m,2\n2030,Total,3\n2031,f,4\n2031,m,5\n2031,Total,9\n",
    "a first firm named Total": "firm,stations\nTotal,31\nShell,40\nEsso,22\n",
    "a total first in each year": "year,sex,n\n2030,Total,3\n2030,f,1\n2030,m,2\n2031,Total,9\n2031,f,4\n2031,m,5\n",
    "a firm in each town": "town,firm,n\nEly,BP,1\nEly,Esso,2\nEly,Total,4\nBath,BP,4\nBath,Esso,5\nBath,Total,2\n",
    "a firm that once matches": "town,firm,n\n"
    + "".join(f"T{town},BP,10\nT{town},Esso,20\nT{town},Total,{n}\n" for town, n in enumerate((7, 30, 9, 8))),
    "a dish that matches": "id,dish\n1,Rice\n2,Tea\n3,Dim Sum\n4,Soup\n",
    "a numbered transfer": "type,id,amount\nD,1,5\nD,2,6\nT,3,7\n",
    "a transfer among other codes": "kind,account,amount\nW,17,5\nD,25,6\nD,31,6\nT,900,70\n",
    "missing first values": "name,n,m\nrye,n/a,NA\noats,1,2\nmalt,3,4\n",
    "dashes for missing": "name,n\n-,-\noats,1\n",
    "a sparse last row": "name,n,m\nrye,1,2\noats,,\n",
    "a last row with no key": "name,n\nrye,1\noats,2\nmalt,3\n,9\n",
    "infinity": "whole,real\n,inf\n0,0.5\n",
    "rows in quoted notes": "n,note\n" + '1,"one\n2,two"\n' * 4,
    "codes and no key": "name,code\n,B\n,102\n",
    "too small to measure": "site,a,b\nA,<0.1,<0.05\nB,1.5,0.3\nC,2.5,0.2\n",
    "questions": "name,1,2,3\nAnn,4,5,2\nBob,1,1,3\n",
    "a payee near the end": "day,text,n\n2031-03-14,a,1\n2031-03-14,b,2\n2031-03-15,Total Wine,3\n2031-03-16,c,9\n",
    "a list of fields": "field,label\nname,Full name\ncity,Town\n",
    "flats": "Unit,rent\nUnit A,vacant\nB,700\nC,650\nD,800\n",
    "titles": "Title,Year\nThe Source,1965\nNotes,1864\nEmma,1815\nDune,1965\n",
    "a firm far from both ends": "firm,n\n" + "Shell,2\n" * 200 + "Total,7\n" + "Eni,3\n" * 200,
    "a year's total after many towns": "year,town,n\n"
    + "".join(f"2030,town {number},2\n" for number in range(200))
    + "2030,Total,400\n"
    + "".join(f"2031,town {number},3\n" for number in range(200)),
    "a hash": "#,name\n1,rye\n2,oats\n",
    "tags": "<DATE>,<OPEN>\n20310314,1.5\n",
    "all as a value": "audience,n\nKids,1\nTeens,2\nAll,9\n",
    "all in a year": "audience,year\nKids,2031\nTeens,2031\nAll,2031\n",
    "grades": "grade,n\nD,4\nD,7\nF,2\n",
    "elements": "symbol,mass\nH,1.008\nD,2.014\nT,3.016\n",
    "a ninth row": "id,n,m\n6,1,1\n7,2,2\n8,5,5\n9,3,\n",
    "a key left out": "name,n\nrye,1\noats,2\n,3\nmalt,4\nhops,1\n,7\nbran,2\n",
    "words among values": "name,math,art\nAnn,1,2\nBob,3,4\nDay,absent,sick\nDi,5,6\n",
    "fields with no size": "field,type,size\nid,int,4\nname,text,variable\ndate,date,unset\n",
    "addresses": 'id,address,n\n1,"Mill Lane, 4\nEly, UK",7\n',
}
SACKS = "".join(f"sack {number},{number}\n" for number in range(4000))
UNCLEAR = {
    "a page number": (f"{PAYMENTS}Page 1 of 2,,\n{ROWS * 4}", 4, "skip_footer"),
    "carried forward": (f"{SALES}Carried forward,,30\nBath,rye,4\nBath,oats,7\n", 4, "skip_footer"),
    "a subtotal far from both ends": (f"item,kg\n{SACKS}Subtotal,{sum(range(4000))}\n{SACKS}", 4002, "skip_footer"),
    "labels under codes": (
        "GEO,NAME,B01\nGeography,Area,Estimate\n04US01,Alabama,502\n04US02,Alaska,73\n",
        2,
        "header_rows",
    ),
    "tags under names": ("Province,Affected\n#adm1,#affected\nCoast,100\nHill,30\n", 2, "header_rows"),
    "a description of a series": (
        "Title,CPI\nCDID,D7G7\nUnit,%\nImportant notes,\n2030,2.6\n2030 Q1,9.1\n2030 JAN,7.3\n",
        1,
        "skip_rows` to 4",
    ),
    "a description of a table": ("Title,People\nSource,Census\nTown,Count\nEly,20\nBath,94\n", 1, "skip_rows` to 2"),
    "settings above quarters": (
        "Run,A\nBy,Ann\nMode,fast\nWhen,n\n2030 Q1,1\n2030 Q2,2\n2030 Q3,4\n",
        1,
        "skip_rows` to 3",
    ),
    "times with a zone": ("2031-03-14 10:00 CET,start\n2031-06-14 11:00 CEST,stop\n", 1, "header"),
    "a short sum under years": ("year,n\n2029,10\n2030,13\nYTD,23\n", 4, "skip_footer` to 1"),
    "some sums under years": (YEARS + "YTD,391,7\n", 5, "skip_footer` to 1"),
    "sums and means under years": (YEARS + "YTD,391,266\nMean,130,89\n", 5, "skip_footer` to 2"),
    "a pivot table": ("row,n\nNorth,35\nrye,10\noats,25\nSouth,4\nrye,4\nGrand Total,39\n", 7, "skip_footer` to 1"),
    "groups with no label": ("row,n\nNorth,1235\nrye,1200\noats,35\nTotal,1235\n", 5, "skip_footer` to 1"),
    "means under years": (YEARS + "Mittel,130.3,88.7\n", 5, "skip_footer` to 1"),
    "a whole row that matches": (PAYMENTS + "Pending,transfer,499.75\n", 4, "skip_footer` to 1"),
    "a sum with any name": (LANDS + "World,231,2630\n", 5, "skip_footer` to 1"),
    "a sum of many with any name": ("a,n\n" + 'x,"1,003"\n' * 6001 + 'Q1,"6,019,003"\n', 6003, "skip_footer` to 1"),
    "totals of hours": ("name,hours\nAnn,7:30\nBob,8:15\nTotal,15:45\n", 4, "skip_footer` to 1"),
    "totals with a unit": ("item,weight\nrye,4 kg\noats,6 kg\nTotal,10 kg\n", 4, "skip_footer` to 1"),
    "a balance carried forward": (PAYMENTS + ",Balance carried forward,1234.5\n", 4, "skip_footer` to 1"),
    "a new balance in German": (PAYMENTS + ",Neuer Kontostand,1234.5\n", 4, "skip_footer` to 1"),
    "nothing found": (f"{HEADER}\nNo transactions found,,\n", 2, "skip_footer` to 1"),
    "rising amounts": (
        "Ann,120,450,900\nBob,1.200,1.500,2.100\nCy,1.100,1.350,4.000\n",
        1,
        "header",
    ),
    "a title above text with no header": ("Staff,,\nAnn,IT department,Ely\nBob,HR department,Bath\n", 1, "skip_rows"),
    "flags": ("Ann,true\nBob,false\nCy,false\n", 1, "header"),
    "streets": ("Ann,12 High St\nBob,3 Low Rd\nCy,9 Mill Lane\n", 1, "header"),
    "weights": ("rye,5 kg\noats,12 kg\nmalt,9 kg\n", 1, "header"),
    "choices under questions": ("Id,Happy?,Which?,\n,Response,Ale,Pils\n11,Yes,Ale,\n12,No,,Pils\n", 2, "header_rows"),
    "a shop that matches one row": ("shop,n\nAldi,0\nLidl,5\nTotal Wine,5\n", 4, "skip_footer` to 1"),
    "whole numbers": ("17,4,9\n18,2,5\n", 1, "header"),
    "details as wide": ("Account,12345678,Current\nPeriod,2031-03-01,2031-03-31\n\n" + PAYMENTS, 1, "skip_rows` to 3"),
    "title as wide": ("Bank,of Ely,March\n\n" + PAYMENTS, 1, "skip_rows` to 2"),
    "two tables": (STOCK + "\n" + PAYMENTS, 1, "skip_rows` to 5"),
    "units": ("time,heat\ns,degC\n0,21.5\n1,21.7\n", 2, "header_rows"),
    "groups": (",Sales,,Costs,\ntown,2029,2030,2029,2030\nEly,1,2,5,3\n", 2, "header_rows"),
    "settings": ("Model,TDS\nFirmware,4.1\nTIME,CH1\n1,0.2\n2,0.3\n3,0.3\n", 1, "skip_rows` to 2"),
    "a dated title": ("Sales,March 2031\n" + STOCK, 2, "skip_rows` to 1"),
    "an odd key after a gap": ("id,a,b\n1,x,\n2,y,\n\nx9,z,\n", 5, "skip_footer` to 1"),
    "prose under text": (STOCK + "\nWeighed at the mill,\n", 6, "skip_footer` to 1"),
    "prose with no gap": (PAYMENTS + "All amounts include tax,,\n", 4, "skip_footer` to 1"),
    "counting": ("1,2,3\n4,5,6\n7,8,9\n", 1, "header"),
    "a year or an amount": ("Ann,2000\nBob,1500\nCy,900\n", 1, "header"),
    "a word that comes again": ("Ann,Ely\nBob,Bath\nCy,Ely\n", 1, "header"),
    "codes": ("SKU-001,rye\nSKU-002,oats\n", 1, "header"),
    "title as wide as text": ("Staff,Secret\n\nname,pet\nAnn,cat\n", 1, "skip_rows` to 2"),
    "a book or a note": ("title,by\nEmma,Austen\n3 lines of code,\n", 3, "skip_footer` to 1"),
    "a payee that matches": ("day,text,n\n2031-03-14,Esso,20\n2031-03-15,Total Wine,20\n", 3, "skip_footer` to 1"),
    "closing balance": (PAYMENTS + ",Closing balance,1234.5\n", 4, "skip_footer` to 1"),
    "a mean under totals": (STOCK + "Total,15\nAverage,5\n", 5, "skip_footer` to 2"),
    "an invoice": (STOCK + "Subtotal,15\nTax,3\nTotal,18\n", 7, "skip_footer` to 1"),
    "only subtotals": ("a,b,n\n" + ("N,x,1\n" * 90 + "N Total,,90\n") * 2, 183, "skip_footer` to 1"),
    "a label that recurs": (STOCK + "Total,15\n" + "x,1\ny,2\nTotal,3\n" * 30 + "Total,105\n", 96, "skip_footer` to 1"),
    "some totals": ("a,n,p\nx,1,20\ny,3,60\nTotal,4,7\n", 4, "skip_footer` to 1"),
    "rounded totals": ("a,n\nx,1000\ny,3000\nTotal,4001\n", 4, "skip_footer` to 1"),
    "no final total": (SALES + "Ely Total,,30\n" + "Bath,rye,1\n" * 200, 4, "skip_footer` to 0"),
    "whole subtotals": (SALES + "Ely,Total,30\nBath,malt,1\nBath,hops,2\nBath,Total,3\n", 7, "skip_footer` to 1"),
    "bare subtotals": (SALES + ",,30\nBath,rye,1\nBath,oats,2\n,,3\nYork,rye,8\n", 4, "skip_footer` to 0"),
    "bare subtotals far apart": ("a,b,n\n" + ("N,x,1\n" * 200 + ",,200\n") * 2, 403, "skip_footer` to 1"),
    "quoted bare subtotals": (SALES + '"","",30\nBath,rye,1\nBath,oats,2\n"","",3\nYork,rye,8\n', 4, "skip_footer"),
    "items that recur": (SALES + "Ely,Total,30\nBath,rye,1\nBath,oats,2\nBath,Total,3\n", 4, "skip_footer` to 0"),
    "subtotals first": ("a,b,n\nN,Total,3\nN,x,1\nN,y,2\nS,Total,9\nS,x,4\nS,y,5\n", 5, "skip_footer` to 0"),
    "a short row among other codes": ("party,votes,seats\nR,10,5\nD,20,6\nF,2,\n", 4, "skip_footer` to 1"),
    "totals first": ("item,kg\nTotal,15\nrye,4\noats,6\nmalt,5\n", 2, "skip_footer` to 0"),
    "all first": ("item,kg\nAll,15\nrye,4\noats,6\nmalt,5\n\nSource: the mill\n", 2, "skip_footer` to 0"),
    "bare totals first": ("item,kg\n,15\nrye,4\noats,6\nmalt,5\n", 2, "skip_footer` to 0"),
    "totals above many": ("a,b,n\nTotal,,18000\n" + "North,rye,3\n" * 6000, 2, "skip_footer` to 0"),
    "a German subtotal": (SALES + "Zwischensumme,,30\n" + "Bath,rye,1\n" * 9, 4, "skip_footer` to 0"),
    "joined record files": (f"H,20310314,,\n{DETAILS}T,3,,\n" * 2, 10, "skip_footer` to 0"),
    "a mean": (STOCK + "Average,5\n", 5, "skip_footer` to 1"),
    "a second table with no gap": (SALES + "Name,Dept,Salary\nAnn,x,100\n", 4, "skip_footer"),
    "the header in another order": (PAYMENTS + "Amount,Date,Text\n1.5,2031-03-16,x\n", 4, "skip_footer"),
    "a header record or names": (f"HDR,PAYROLL,ACME,JAN\n{DETAILS}", 1, "header"),
    "a trailer that miscounts": (f"H,20310314\n{DETAILS}T,9\n", 5, "skip_footer` to 1"),
    "numbered record types": ("1,2031-03-14,0.5\n" + "5,2031-03-15,1.5\n" * 3 + "9,3,\n", 5, "skip_footer` to 1"),
    "subtotals": ("a,n\nx,1\ny,2\nSubtotal,3\nz,4\nSubtotal,4\nTotal,7\n", 7, "skip_footer` to 1"),
}


@pytest.fixture(params=["in.csv", "in.csv.gz", "in.xlsx"])
def saved(request, convert):
    def save(text, **keys):
        data = gzip.compress(text.encode()) if request.param.endswith("gz") else text
        if request.param.endswith("xlsx"):
            book, data = openpyxl.Workbook(), io.BytesIO()
            for row in csv.reader(io.StringIO(text)):
                book.active.append([cell or None for cell in row])
            book.save(data)
            data = data.getvalue()
        return convert(request.param, data, **keys)

    return save


@pytest.mark.parametrize(("text", "expected"), FOUND.values(), ids=FOUND)
def test_one_reading_fits(saved, text, expected):
    job = saved(text)
    report = job.run(chunk_bytes=40)
    assert job.output.read_text() == expected
    assert report.notes
    assert report.rows_skipped == text.count("\n") - expected.count("\n") + expected.startswith("column_1")
    assert report.rows_read == report.rows_written + report.rows_skipped


@pytest.mark.parametrize("text", KEPT.values(), ids=KEPT)
def test_ordinary_tables_are_left_alone(saved, text):
    assert saved(text).text() == text


@pytest.mark.parametrize(("text", "line", "key"), UNCLEAR.values(), ids=UNCLEAR)
def test_two_readings_fit(saved, text, line, key):
    message = saved(text).error()
    assert f" {line}: " in message
    assert f"`connection.{key}" in message
    assert "pad_short_rows" not in message


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        (ROWS, {"header": True}, ROWS),
        ("17,4,9\n", {"header": False}, NUMBERED + "17,4,9\n"),
        (UNCLEAR["units"][0], {"header_rows": 1}, UNCLEAR["units"][0]),
        (UNCLEAR["units"][0] * 2, {"header_rows": 2}, "time s,heat degC\n" + "0,21.5\n1,21.7\n" * 2),
        (
            "Towns\n\n" + UNCLEAR["groups"][0],
            {"header_rows": 2},
            "town,Sales 2029,Sales 2030,Costs 2029,Costs 2030\nEly,1,2,5,3\n",
        ),
        (STOCK + "Total,15\n", {"skip_footer": 0}, STOCK + "Total,15\n"),
        (UNCLEAR["no final total"][0], {"skip_footer": 0}, UNCLEAR["no final total"][0]),
        (UNCLEAR["a header record or names"][0], {"header": False}, FOUR_NUMBERED + DETAILS),
        (STOCK + "x,1\n\ny,2\n", {"skip_footer": 3}, STOCK),
        (UNCLEAR["details as wide"][0], {"skip_rows": 3}, PAYMENTS),
    ],
)
def test_a_written_key_wins(saved, text, keys, expected):
    assert saved(text, **keys).text() == expected


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        (STOCK[:-1] + "\x1a", {}, STOCK),
        (STOCK + "\x1a\r\n", {}, STOCK),
        (STOCK + "Total,15\n" + "\0" * 200_000, {}, STOCK),
        (STOCK.replace(",", "~"), {}, STOCK),
        (
            "14.03.2031;Miete;-4,50\n15.03.2031;Lohn;9,25\n",
            {},
            NUMBERED + '14.03.2031,Miete,"-4,50"\n15.03.2031,Lohn,"9,25"\n',
        ),
        ("0,15;2,75\n0,25;2,65\n", {}, 'column_1,column_2\n"0,15","2,75"\n"0,25","2,65"\n'),
        (STOCK.replace("\n", "\r\r\n") + "hops,\r\r\n", {}, STOCK + "hops,\n"),
        (f"\ufeff{STOCK}\ufeff{STOCK}", {}, STOCK + STOCK[8:]),
        ("id\n1\n2\nid\n3\n", {}, "id\n1\n2\n3\n"),
        ('"a" ,"b"  \n"1" ,"x ""y"""  \n', {}, 'a,b\n1,"x ""y"""\n'),
        ("a,b\t2030\nx,y\t4.5\n", {}, '"a,b",2030\n"x,y",4.5\n'),
        ("item,kg,,,\nrye,4,,,\n", {}, "item,kg\nrye,4\n"),
        ('a;b\nx;1.200,50\ny;3,25 €\nSumme;"1.203,75"\n', {}, 'a,b\nx,"1.200,50"\ny,"3,25 €"\n'),
        ('// a,"b\n\n//\na,b\n1,"x\n// y"\n// it,"s\n2,//\n//', {"comment": "//"}, 'a,b\n1,"x\n// y"\n2,//\n'),
        ("#c\nid\n1\n#d\n2\n", {"comment": "#"}, "id\n1\n2\n"),
        ('a\tb\n1\t"x\n2\ty"\n', {"quotechar": '"'}, 'a,b\n1,"x\n2\ty"\n'),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_text_files(convert, text, keys, expected):
    for name, data in (("in.csv", text), ("in.csv.gz", gzip.compress(text.encode()))):
        assert {convert(name, data, **keys).text(chunk_bytes=size) for size in (9, None)} == {expected}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\n <!-- x -->\n<HTML lang=en>\n<p>Sign in</p>\n", "an HTML page"),
        ('<?xml version="1.0"?>\n<rows/>\n', "it is XML"),
        ("<rows>\n<row>1</row>\n</rows>\n", "it is XML"),
        ("id:name\n1:rye\n2:oats\n", "connection.delimiter"),
        ("7,1;2;3\n8,4;5;6\n", "commas or semicolons"),
        ("id¦name\n1¦rye\n2¦oats\n", "Replace that character"),
        ("编号，姓名\n1，张三\n2，李四\n", "Replace that character"),
        ('"id,name,kg"\n"1,""rye"",4"\n', "a whole row within one pair of quotes"),
        ("id name kg\n1 rye 4\n2 oats 5\n", "separated by spaces"),
        ('a\tb\nx\ty\n1\t"Open\n2\tPlain\n3\t12"\n', "line 3: a quote here joins"),
        ('id,b,n\n1,"Open,5\n2,12",6\n', "line 2: a quote here joins"),
        ("a\tb\n" + '1\t"Up"\n2\tx\n' * 4 + '1\t"Open\n3\t12"\n', "line 10: a quote here joins"),
        ('name,note\nAnn,"big\nBob,small\nCy,tall"\nDi,ok\n', "line 2: a quote here joins"),
        ('name,town,note\nAnn,Ely,"\nBob,Bath,"\n', "line 2: a quote here joins"),
        ('name,town,note\n"Lee, Ann",Ely,"big\nBob,Bath,tall"\n', "line 2: a quote here joins"),
        ('name, town\nAnn, "Ely\nBob, Bath"\n', "line 2: a quote here joins"),
        ('a,street,b\nx,4 Mill Lane,"big\ny,High St,ok\nz,The Green,tall"\n', "line 2: a quote here joins"),
        ("Scan,by the lab,Friday\nwave,light\n4000,98.7\n3999,98.8\n", "skip_rows` to 1"),
        (PAYMENTS + "Balance,3\n", "skip_footer"),
        (STOCK + "Weighed at the mill\n", "skip_footer"),
        ("item,kg,,\n" + "rye,4,,\n" * 9000 + "oats,5,,x\n", "line 9002: a column that has no name"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_text_files_that_are_refused(convert, text, words):
    message = convert("in.csv", text).error()
    assert words in message
    assert "pad_short_rows" not in message


LONG = "item,kg\n" + "".join(f'"sack\n{number} of rye",{number}\n' for number in range(5000))


@pytest.mark.parametrize("name", ["in.csv", "in.csv.gz", "in.zip", "pipe.csv"])
@pytest.mark.parametrize("figure", [sum(range(5000)), 7, sum(range(5000)) + 1])
def test_totals_are_proved_over_all_of_a_long_input(job, name, figure):
    last = f"Total,{figure}\n"
    data, path = f"{LONG}{last}\nSource: the mill\n".encode(), job.path / name
    if name == "pipe.csv":
        os.mkfifo(path)
        threading.Thread(target=path.write_bytes, args=[data], daemon=True).start()
    elif name == "in.zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("in.csv", data)
    else:
        path.write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    job.write(source={"extract": {"table": name}})
    if figure > sum(range(5000)):
        with pytest.raises(Exception, match="line 10002: this may be a totals row"):
            job.run(chunk_bytes=7000)
    else:
        assert job.result(chunk_bytes=7000) == LONG + last * (figure == 7)


def test_a_pipe_too_long_to_keep_cannot_prove_its_totals(job, monkeypatch):
    monkeypatch.setattr(file, "_KEPT_PIPE_BYTES", 1000)
    os.mkfifo(path := job.path / "in.csv")
    threading.Thread(target=path.write_text, args=[LONG + "Total,7\n"], daemon=True).start()
    with pytest.raises(Exception, match="line 10002: this may be a totals row"):
        job.write().run()


@pytest.mark.parametrize("size", [10, None])
def test_each_file_of_a_glob_has_its_own_margins(convert, size):
    job = convert("*.csv", to="out/result.csv")
    for name, text in {"a": STOCK, "b": STOCK + "Total,15\n", "c": "Stock\n\n" + STOCK + "\x1a"}.items():
        (job.path / f"{name}.csv").write_text(text)
    report = job.run(chunk_bytes=size)
    assert job.output.read_text() == STOCK + STOCK[8:] * 2
    assert report.rows_skipped == 3
    assert "b.csv: totals row skipped: the last line" in report.notes


@pytest.mark.parametrize("second", ["item,kg\nmalt,2.125\nhops,4.5\n", "item;kg\nmalt;2.125\nhops;4.5\n"])
def test_each_file_of_a_glob_has_its_own_number_marks(convert, second):
    job = convert("*.csv", None, "- cast: {mapping: {kg: float}}", to="out/result.csv")
    (job.path / "a.csv").write_text("item;kg\nrye;1,5\noats;1.200\nbran;1.200,5\n")
    (job.path / "b.csv").write_text(second)
    assert job.text() == "item,kg\nrye,1.5\noats,1200.0\nbran,1200.5\nmalt,2.125\nhops,4.5\n"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("a;kg\nx;1,5\n", "a,kg\ny,1.250\n", 'x,"1,5"\ny,1.250\n'),
        ("a;kg\nx;1,5\n", 'a,kg\ny,"1,250"\n', 'x,"1,5"\ny,"1,250"\n'),
        ("a,kg\nx,1.5\n", "a;kg\ny;1.250\n", "x,1.5\ny,1.250\n"),
        ("a;kg\nx;1,5\n", "a\tkg\ny\t1.250,5\n", "x,1.5\ny,1250.5\n"),
        ("a;kg\nx;1,5\n", "a;kg\ny;1.250\n", "x,1.5\ny,1250.0\n"),
    ],
)
def test_one_file_of_a_glob_does_not_settle_the_inferred_marks_of_another(convert, first, second, expected):
    job = convert("*.csv", None, "- cast: {auto: true}", to="out/result.csv")
    (job.path / "a.csv").write_text(first)
    (job.path / "b.csv").write_text(second)
    assert job.text() == "a,kg\n" + expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("a\tb\n1.200 €\tx\n15.000 €\ty\n", "1200.0\n15000.0\n"), ("a,b\n$1.200,x\n$350,y\n", "1200.0\n350.0\n")],
)
def test_money_with_three_places_needs_its_marks(convert, text, expected):
    steps = "[{cast: {mapping: {a: float}}}, {select: {columns: [a]}}]"
    assert "`connection.thousands`" in convert("in.csv", text, steps).error()
    assert convert("in.csv", text, steps, thousands=".").text() == "a\n" + expected


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        ("a\tb\n1.250\tx\n", {}, "1.25"),
        ("a\n1,5\n", {}, "1.5"),
        ("a;b\n1.250;x\n", {"decimal": "."}, "1.25"),
        ("a,b\n1.250,x\n", {"thousands": "."}, "1250.0"),
    ],
)
def test_the_decimal_mark(convert, text, keys, expected):
    steps = "[{cast: {mapping: {a: float}}}, {select: {columns: [a]}}]"
    assert convert("in.csv", text, steps, **keys).text() == f"a\n{expected}\n"


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("comment", [None, "#"])
def test_headers_and_comments_are_skipped_anywhere_in_a_long_file(convert, comment, end):
    random = Random(19)
    rows = [f"{number},{random.choice(['x', 'name', '#y', 'a longer name'])}" for number in range(6000)]
    extra = ["id,name", *(['# a,"b', "#", "#" + "long," * 40] if comment else [])]
    lines = [line for row in rows for line in [row, random.choice(extra)][: 1 + (random.random() < 0.01)]]
    job = convert("in.csv", end.join(["id,name", *lines, ""]), comment=comment)
    for size in (3000, None):
        assert job.run(chunk_bytes=size).rows_skipped == len(lines) - len(rows)
        assert job.output.read_text().splitlines() == ["id,name", *rows]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("name,town", '"name","town"'),
        ('"name","town"', "name,town"),
        ("name,town", '\ufeff"name", town'),
        ("name,town", 'NAME,"Town"'),
        ("name,città", "Name,CITTÀ"),
        ("a,b", '"a","b"'),
    ],
)
@pytest.mark.parametrize("count", [1, 140_000])
def test_a_repeated_header_may_have_other_quotes_or_letter_case(convert, first, second, count):
    rows, names = "Ann,Ely\n" * count, first.replace('"', "")
    job = convert("*.csv", to="out/result.csv")
    (job.path / "a.csv").write_text(f"{first}\n{rows}{second}\n{rows}")
    (job.path / "b.csv").write_text(f"{first}\n{rows}{second}\nBob,Bath\n")
    assert job.text().split(rows) == [f"{names}\n", "", "", "Bob,Bath\n"]


@pytest.mark.parametrize(
    "row",
    [
        "Page 1 of 2,,",
        ",- Page 1 of 2 -,",
        "Carried forward,,499.75",
        '"","Balance brought forward","499.75"',
        "Subtotal March,,12.5",
        "Total,,12.5",
    ],
)
@pytest.mark.parametrize("count", [1, 25_000])
def test_a_labelled_row_that_is_no_record_stops_the_run(convert, row, count):
    text = f"{PAYMENTS}{ROWS * count}{row}\n{ROWS * 50}"
    assert f"line {2 * count + 4}: this seems to be no record" in convert("in.csv", text).error()
    assert convert("in.csv", text, skip_footer=0).run().rows_skipped == 0


@pytest.mark.parametrize(
    ("rows", "row"),
    [
        ("a,b\nC,D\n", "A,B"),
        (PAYMENTS, "2031-03-16,Carried forward,"),
        (PAYMENTS, ",Total Wine,12.5"),
        ("age,sex,n\n1,f,20\n2,m,31\n", "Total,f,77"),
        ("title,author,n\nEmma,Austen,2\n", "Page 1 of 2,Lee,3"),
    ],
)
def test_a_record_may_look_like_a_label_or_the_header(convert, rows, row):
    more = rows.partition("\n")[2] * 100
    text = f"{rows}{more}{row}\n{more}"
    assert convert("in.csv", text).text() == text


@pytest.mark.parametrize("unites", [False, True])
def test_a_file_that_shares_no_name_may_have_no_header(convert, job, unites):
    (job.path / "a.csv").write_text("name,town\nAnn,Ely\n")
    (job.path / "b.csv").write_text("Bob,Bath\nCy,York\n")
    keys = {"to": "out/result.csv", "extract": {"union_columns": unites}}
    assert "may have no header: this one starts with 'Bob'" in convert("*.csv", **keys).error()
    keys["extract"] = {"union_columns": True}
    assert convert("*.csv", header=True, **keys).text() == "name,town,Bob,Bath\nAnn,Ely,,\n,,Cy,York\n"


def test_appended_decimals_follow_the_file_and_its_empty_columns(convert):
    job = convert("in.csv", "item,kg\noats,2.50\n", [{"cast": {"mapping": {"kg": "decimal(9,2)"}}}], mode="append")
    job.output.write_text("item;kg;;\nrye;1,25;;\n")
    assert job.text() == "item;kg;;\nrye;1,25;;\noats;2,50;;\n"


@pytest.mark.parametrize("gap", ["\n", ",,\n"])
def test_a_second_table_is_found_however_far_down(saved, gap):
    first, second = PAYMENTS + ROWS * 80, "Due,Payee,Fee\n" + ROWS * 45
    job = saved(first + gap + second)
    for size in (None, len(first), len(first) - len(HEADER), len(first) + len(gap), 23):
        with pytest.raises(Exception, match=" 165: a second table"):
            job.run(chunk_bytes=size)
    assert saved(first + gap + second, skip_footer=91).text() == first
    assert saved(first + gap + first).text() == first + ROWS * 81


def test_a_second_table_needs_no_gap(saved):
    first = PAYMENTS + ROWS * 80
    job = saved(first + "Due,Payee,Fee\n" + ROWS * 45)
    for size in (None, len(first), len(first) - len(HEADER), 23):
        with pytest.raises(Exception, match=" 164: a second table"):
            job.run(chunk_bytes=size)


def test_a_gap_in_a_quoted_cell_starts_no_table(convert):
    text = PAYMENTS + ROWS * 80 + '2031-03-16,"one\n\nDue,Payee,Fee\ntwo",1.5\n'
    assert convert("in.csv", text + "\n" + ROWS).text() == text + ROWS


@pytest.mark.parametrize("end", ["Total,15\n", "Source: the mill", "\x1a"])
def test_rows_are_not_appended_below_a_footer(convert, end):
    job = convert("in.csv", STOCK, mode="append")
    job.output.write_text(STOCK + end)
    assert "line 5: cannot append: the table ends here" in job.error()
    assert job.output.read_text() == STOCK + end


def test_a_late_value_after_the_last_separator_can_be_kept(convert):
    text = "item,kg,\n" + "rye,4,\n" * 12_000 + "oats,5,x\n"
    assert "`connection.header_rows` to 1" in convert("in.csv", text).error()
    assert convert("in.csv", text, header_rows=1).text() == text


@pytest.mark.parametrize("mark", [",", "\t", " "])
def test_the_row_names_of_r(convert, mark):
    numbered = '"kg","item"\n"1",5,"rye"\n"2",6,"oats"\n'.replace(",", mark)
    assert convert("in.csv", numbered).text() == "row_name,kg,item\n1,5,rye\n2,6,oats\n"


def test_row_names_that_are_words_may_stand_below_a_title(convert):
    named = '"mpg","cyl"\n"Mazda",21,6\n"Fiat",30,4\n'
    assert "or to 0 if here" in convert("in.csv", named).error()
    assert convert("in.csv", named, skip_rows=0).text() == "row_name,mpg,cyl\nMazda,21,6\nFiat,30,4\n"
