<?xml version="1.0" encoding="UTF-8"?>
{% macro table(kind, row_type, file, key, terms) %}
  <{{ kind }} rowType="http://rs.tdwg.org/dwc/terms/{{ row_type }}" encoding="UTF-8" fieldsTerminatedBy="\t" linesTerminatedBy="\n" fieldsEnclosedBy="&quot;" ignoreHeaderLines="1">
    <files><location>{{ file }}</location></files>
    <{{ key }} index="0"/>
    {% for term in terms %}
    <field index="{{ loop.index0 }}" term="http://rs.tdwg.org/dwc/terms/{{ term }}"/>
    {% endfor %}
  </{{ kind }}>
{% endmacro %}
<archive xmlns="http://rs.tdwg.org/dwc/text/" metadata="eml.xml">
{{ table("core", "Event", "event.txt", "id", event) -}}
{{ table("extension", "Occurrence", "occurrence.txt", "coreid", occurrence) -}}
</archive>
