<vector id="floats" type="ieee_single" count="4"/>
<vector id="doubles" type="ieee_double" count="2"/>
<vector id="bytes" type="int8" count="16"/>
<vector id="shorts" type="int16" count="8"/>
<vector id="ints" type="int32" count="4"/>
<vector id="longs" type="int64" count="2"/>
<union id="vec128">
  <field name="v4_float" type="floats"/>
  <field name="v2_double" type="doubles"/>
  <field name="v16_int8" type="bytes"/>
  <field name="v8_int16" type="shorts"/>
  <field name="v4_int32" type="ints"/>
  <field name="v2_int64" type="longs"/>
  <field name="uint128" type="uint128"/>
</union>
