<?xml version="1.0" encoding="UTF-8"?>
{% macro agent(role) %}
    <{{ role }}>
      {% if creator %}
      <individualName><surName>{{ creator }}</surName></individualName>
      {% else %}
      <positionName>Surveyor</positionName>
      {% endif %}
      {% if email %}
      <electronicMailAddress>{{ email }}</electronicMailAddress>
      {% endif %}
    </{{ role }}>
{% endmacro %}
<eml:eml xmlns:eml="https://eml.ecoinformatics.org/eml-2.2.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xsi:schemaLocation="https://eml.ecoinformatics.org/eml-2.2.0 https://rs.gbif.org/schema/eml-gbif-profile/1.3/eml.xsd"
  packageId="{{ package_id }}" system="http://gbif.org" scope="system" xml:lang="eng">
  <dataset>
    <title xml:lang="eng">{{ title }}</title>
{{ agent("creator") -}}
{{ agent("metadataProvider") }}
    <pubDate>{{ today }}</pubDate>
    <language>eng</language>
    <abstract>
      <para>{{ taxa | length }} species in {{ recordings }} ({{ hours }} hours), made from {{ first }} to {{ last }}.
        Each recording is an event, and each species found in it an occurrence.
        A species without an occurrence may still have been there.</para>
    </abstract>
    <keywordSet>
      <keyword>Samplingevent</keyword>
      <keywordThesaurus>GBIF Dataset Type Vocabulary: http://rs.gbif.org/vocabulary/gbif/dataset_type_2015-07-10.xml</keywordThesaurus>
    </keywordSet>
    {% if licence %}
    <intellectualRights>
      <para>This work is licensed under <ulink url="{{ licence[1] }}"><citetitle>{{ licence[0] }}</citetitle></ulink>.</para>
    </intellectualRights>
    {% endif %}
    <coverage>
      {% if places %}
      <geographicCoverage>
        <geographicDescription>The recorders' positions, as the events give them.</geographicDescription>
        <boundingCoordinates>
          <westBoundingCoordinate>{{ places | map(attribute="longitude") | min }}</westBoundingCoordinate>
          <eastBoundingCoordinate>{{ places | map(attribute="longitude") | max }}</eastBoundingCoordinate>
          <northBoundingCoordinate>{{ places | map(attribute="latitude") | max }}</northBoundingCoordinate>
          <southBoundingCoordinate>{{ places | map(attribute="latitude") | min }}</southBoundingCoordinate>
        </boundingCoordinates>
      </geographicCoverage>
      {% endif %}
      <temporalCoverage>
        <rangeOfDates>
          <beginDate><calendarDate>{{ first }}</calendarDate></beginDate>
          <endDate><calendarDate>{{ last }}</calendarDate></endDate>
        </rangeOfDates>
      </temporalCoverage>
      {% if taxa %}
      <taxonomicCoverage>
        {% for taxon in taxa %}
        <taxonomicClassification><taxonRankValue>{{ taxon }}</taxonRankValue></taxonomicClassification>
        {% endfor %}
      </taxonomicCoverage>
      {% endif %}
    </coverage>
{{ agent("contact") }}
    <methods>
      <methodStep><description><para>The recordings were analysed by birdid, with the model {{ model }}.</para></description></methodStep>
      <sampling>
        <studyExtent><description><para>{{ recordings }}, from {{ first }} to {{ last }}.</para></description></studyExtent>
        <samplingDescription><para>{{ protocol | capitalize }}. An event's sample size is the audio that was analysed.
          An occurrence's quantity counts detections, and not individuals.</para></samplingDescription>
      </sampling>
      <qualityControl><description><para>Included are records that are: {{ statuses | join(", ") }}.
        Confirmed: a person heard the species in that recording. Probable: its score is over a threshold that people's verdicts support.
        Unchecked: only the model says so.</para></description></qualityControl>
    </methods>
  </dataset>
</eml:eml>
